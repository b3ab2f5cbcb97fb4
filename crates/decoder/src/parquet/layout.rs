//! Where a file's row groups lie: by its footer, or by its pages if it has lost that.

use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::{Compression, Type, ZstdLevel};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use stackmill_columns::{Chunk, GroupLayout, MAGIC, MAX_FOOTER, Page, footer_len};
use stackmill_model::parquet::{SCHEMA, SUMMARY_KEY, Summary, VERSION, VERSION_KEY, WARNINGS_KEY, WRITER};
use stackmill_model::pprof::StoredDiagnostic;
use stackmill_model::{Diagnostic, Place, Source};

use crate::TraceHeader;

/// Our pages' headers hold no statistics, and so are short.
const MAX_PAGE_HEADER: u64 = 256;

pub struct Layout {
    pub groups: Vec<GroupLayout>,
    /// Whether each row group defines its locations. Another program may have dropped rows, or changed `stack`.
    pub has_locations: bool,
    pub header: TraceHeader,
    pub diagnostics: Vec<Diagnostic>,
}

impl Layout {
    pub fn of(source: &dyn Source) -> Result<Self, String> {
        let size = source.size().ok_or("it cannot be read in any order")?;
        let read = |offset, len| source.read_at(offset, len).map_err(|cause| cause.to_string());
        if size < MAGIC.len() as u64 || read(0, 4)? != MAGIC {
            return Err("it does not start as a Parquet file does".to_owned());
        }
        let end = read(size.saturating_sub(8), 8)?;
        let Some(len) = footer_len(&end, size) else {
            return Self::recover(source, size, "the file is cut off");
        };
        if len > MAX_FOOTER {
            return Err("its footer is larger than the limit of 64 MiB".to_owned());
        }
        match ParquetMetaDataReader::decode_metadata(&read(size - 8 - len, len)?) {
            Ok(metadata) => Self::by_footer(&metadata, size),
            Err(_) => Self::recover(source, size, "the file's footer is damaged"),
        }
    }

    fn by_footer(metadata: &ParquetMetaData, size: u64) -> Result<Self, String> {
        let file = metadata.file_metadata();
        let value_of =
            |key: &str| file.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref();
        let version = value_of(VERSION_KEY);
        if let Some(newer) =
            version.filter(|version| !version.parse().is_ok_and(|version: u32| version <= VERSION))
        {
            return Err(format!(
                "it is a stackmill Parquet file of version {newer}, which needs a newer stackmill"
            ));
        }
        let has = |name: &str| {
            file.schema_descr()
                .columns()
                .iter()
                .any(|column| column.path().parts().first().is_some_and(|own| own == name))
        };
        if !has("stack") || !has("weight") {
            return Err(
                "it is a Parquet file without the columns `stack` and `weight`, which stackmill's have"
                    .to_owned(),
            );
        }
        let is_unchanged =
            version.is_some() && file.created_by().is_some_and(|writer| writer.starts_with(WRITER));
        let summary =
            value_of(SUMMARY_KEY).filter(|_| is_unchanged).and_then(|json| serde_json::from_str(json).ok());
        let Summary { events, first_time, last_time, clock } = summary.unwrap_or_default();
        let events = events.into_iter().map(Arc::new).collect();
        let header =
            TraceHeader { time_zero: first_time, last_time, events, clock, ..TraceHeader::default() };

        let warnings = value_of(WARNINGS_KEY).and_then(|json| serde_json::from_str(json).ok());
        let warnings: Vec<StoredDiagnostic<serde_json::Value>> = warnings.unwrap_or_default();
        let mut diagnostics = Vec::from_iter(warnings.into_iter().map(StoredDiagnostic::inherited));
        let groups =
            Vec::from_iter(metadata.row_groups().iter().filter_map(|group| GroupLayout::of(group, size)));
        if groups.len() < metadata.num_row_groups() {
            diagnostics.push(Diagnostic::damage("the footer places a row group outside the file"));
        }
        Ok(Self { groups, has_locations: is_unchanged, header, diagnostics })
    }

    /// Finds the whole row groups of a file of this version.
    fn recover(source: &dyn Source, size: u64, cause: &str) -> Result<Self, String> {
        let schema = parse_message_type(SCHEMA).map_err(|cause| cause.to_string())?;
        let schema = SchemaDescriptor::new(Arc::new(schema));
        let (mut groups, mut offset) = (Vec::new(), MAGIC.len() as u64);
        while let Some(group) = group_by_pages(source, size, offset, schema.columns()) {
            offset = group.place().end;
            groups.push(group);
        }
        let cause = format!("{cause}; the whole row groups before this were read");
        let diagnostics = vec![Diagnostic::damage_at(Place::Byte(offset), cause)];
        Ok(Self { groups, has_locations: true, header: TraceHeader::default(), diagnostics })
    }
}

/// The row group at `offset`, if it is whole.
///
/// All columns but those of booleans start with a dictionary page, and so the first of some siblings ends at the
/// next such page. The others have as many values as that one.
fn group_by_pages(
    source: &dyn Source,
    size: u64,
    mut offset: u64,
    columns: &[ColumnDescPtr],
) -> Option<GroupLayout> {
    let page_at = |offset: u64| {
        let header = source.read_at(offset, MAX_PAGE_HEADER).ok()?;
        Page::of(&header).filter(|page| offset + page.len <= size)
    };
    let (mut counts, mut chunks) = (HashMap::<&[String], u64>::default(), Vec::new());
    for column in columns {
        let start = offset;
        if column.physical_type() != Type::BOOLEAN {
            offset += page_at(offset).filter(|page| page.is_dictionary)?.len;
        }
        let (_, parent) = column.path().parts().split_last()?;
        let (expected, mut values) = (counts.get(parent).copied(), 0u64);
        while expected.is_none_or(|expected| values < expected) {
            let page = page_at(offset)?;
            if page.is_dictionary {
                break;
            }
            offset += page.len;
            values = values.checked_add(page.values)?;
        }
        if *counts.entry(parent).or_insert(values) != values {
            return None;
        }
        chunks.push(Chunk {
            column: column.clone(),
            compression: Compression::ZSTD(ZstdLevel::default()),
            place: start..offset,
        });
    }
    Some(GroupLayout { rows: (*counts.get(&[][..])?).try_into().ok()?, chunks })
}
