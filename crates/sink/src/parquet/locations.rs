//! The columns that define locations.

use parquet::data_type::{BoolType, ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedRowGroupWriter;
use sha2::{Digest, Sha256};
use stackmill_model::{Frame, Location, pprof};

use super::column::ColumnBuffer;

/// One frame's values, in the order of the schema, without the id.
struct FrameValues {
    numbers: [Option<i64>; 3],
    texts: [Option<ByteArray>; 6],
    is_inlined: bool,
}

/// A location as it is stored.
pub(super) struct Definition {
    /// The same for the same content, in any file.
    pub id: i64,
    /// Outermost first.
    frames: Vec<FrameValues>,
}

impl Definition {
    pub fn of(location: &Location) -> Self {
        let module = location.module.as_deref();
        let build_id = module.and_then(|module| module.build_id.as_ref()).map(ToString::to_string);
        let values = |frame: &Frame| {
            let line = (frame.line != 0).then_some(frame.line.into());
            let texts = [
                Some(&*frame.function),
                frame.linkage_name.as_deref(),
                frame.file.as_deref(),
                module.map(|module| &*module.path),
                build_id.as_deref().map(str::as_bytes),
                Some(location.origin.name().as_bytes()),
            ];
            FrameValues {
                numbers: [line, location.offset, location.address].map(|number| number.map(u64::cast_signed)),
                texts: texts.map(|text| text.map(|text| pprof::encode_text(text).into())),
                is_inlined: frame.inlined,
            }
        };
        let frames = Vec::from_iter(location.frames.iter().rev().map(values));
        Self { id: content_id(&frames), frames }
    }
}

fn content_id(frames: &[FrameValues]) -> i64 {
    let mut hasher = Sha256::new();
    for frame in frames {
        let lengths = frame.texts.iter().map(|text| text.as_ref().map(|text| text.len() as i64));
        for number in frame.numbers.into_iter().chain(lengths).chain([Some(frame.is_inlined.into())]) {
            hasher.update([u8::from(number.is_some())]);
            hasher.update(number.unwrap_or(0).to_le_bytes());
        }
        for text in frame.texts.iter().flatten() {
            hasher.update(text.data());
        }
    }
    hasher.finalize().first_chunk().copied().map_or(0, i64::from_le_bytes)
}

#[derive(Default)]
pub(super) struct LocationColumns {
    ids: ColumnBuffer<Int64Type>,
    numbers: [ColumnBuffer<Int64Type>; 3],
    texts: [ColumnBuffer<ByteArrayType>; 6],
    inlined: ColumnBuffer<BoolType>,
}

impl LocationColumns {
    /// Adds a location to the current row.
    pub fn push(&mut self, definition: &Definition) {
        for frame in &definition.frames {
            self.ids.push_element(Some(definition.id));
            for (column, number) in self.numbers.iter_mut().zip(frame.numbers) {
                column.push_element(number);
            }
            for (column, text) in self.texts.iter_mut().zip(&frame.texts) {
                column.push_element(text.clone());
            }
            self.inlined.push_element(Some(frame.is_inlined));
        }
    }

    pub fn end_row(&mut self) {
        self.ids.end_list();
        self.numbers.iter_mut().for_each(ColumnBuffer::end_list);
        self.texts.iter_mut().for_each(ColumnBuffer::end_list);
        self.inlined.end_list();
    }

    pub fn write(self, group: &mut SerializedRowGroupWriter<'_, Vec<u8>>) -> Result<(), ParquetError> {
        self.ids.write(group)?;
        self.numbers.into_iter().try_for_each(|column| column.write(group))?;
        self.texts.into_iter().try_for_each(|column| column.write(group))?;
        self.inlined.write(group)
    }
}
