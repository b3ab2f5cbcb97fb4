//! A row group as a batch of samples.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use stackmill_columns::{Column, RowGroup};
use stackmill_model::stored::{StoredEvent, StoredFrame};
use stackmill_model::{
    Batch, BuildId, Event, Frame, Label, LabelValue, Location, Place, Sample, Site, SiteId, SiteTable, Stack,
    Text, Visitor, pprof,
};

use crate::depth::{MAX_FRAMES, TOO_DEEP};

/// Few enough for their values to stay in the cache.
const ROWS_AT_ONCE: usize = 1024;

pub struct SampleGroup {
    pub group: RowGroup,
    pub has_locations: bool,
    /// Whether the header's clock gives the dates. Only a clock can say that they are estimates.
    pub has_clock: bool,
}

impl Batch for SampleGroup {
    /// What a row group takes once it is decoded matters more than its few compressed bytes.
    fn byte_size(&self) -> usize {
        self.group.bytes.len().max(self.group.layout.rows)
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        if let Err(cause) = self.read(visitor) {
            visitor.reject(Place::Byte(self.group.offset), &cause);
        }
    }
}

impl SampleGroup {
    fn read(&self, visitor: &mut dyn Visitor) -> Result<(), String> {
        let (mut samples, mut stacks) =
            (SampleColumns::open(&self.group)?, StackColumns::open(&self.group, self.has_locations)?);
        let mut event: Option<(StoredEvent<Vec<u8>>, Arc<Event>)> = None;
        for first in (0..self.group.layout.rows).step_by(ROWS_AT_ONCE) {
            let rows = ROWS_AT_ONCE.min(self.group.layout.rows - first);
            samples.load(rows)?;
            stacks.load(rows)?;
            let mut labels = Vec::new();
            for row in 0..rows {
                stacks.define_locations(row);
                let stored = samples.event(row);
                event.take_if(|(last, _)| last.map(Vec::as_slice) != stored);
                let (_, event) = event
                    .get_or_insert_with(|| (stored.map(|text| text.to_vec()), Arc::new(stored.to_event())));
                labels.clear();
                labels.extend(samples.labels(row));
                let Some(mut sample) = samples.sample(row, event, &labels) else {
                    visitor.reject(Place::Byte(self.group.offset), "a row has no weight of 0 or more");
                    continue;
                };
                if self.has_clock {
                    sample.unix_ns = None;
                }
                if !visitor.admit(&mut sample) {
                    continue;
                }
                match stacks.sites(row, visitor.sites()) {
                    Ok(sites) => visitor.keep(&sample, Stack::Sites(sites)),
                    Err(cause) => visitor.reject(Place::Byte(self.group.offset), cause),
                }
            }
        }
        Ok(())
    }
}

/// All of a sample but its stack.
struct SampleColumns {
    numbers: [Column<i64>; 7],
    owner: [Column<Bytes>; 2],
    event: [Column<Bytes>; 4],
    labels: [Column<Bytes>; 2],
    flags: [Column<bool>; 2],
}

impl SampleColumns {
    fn open(group: &RowGroup) -> Result<Self, String> {
        Ok(Self {
            numbers: Column::open_all(
                group,
                ["time_ns", "unix_ns", "pid", "tid", "cpu", "weight", "samples"],
            )?,
            owner: Column::open_all(group, ["comm", "file"])?,
            event: Column::open_all(group, ["event", "family", "unit", "kind"])?,
            labels: Column::open_all(group, ["labels.key", "labels.value"])?,
            flags: Column::open_all(group, ["summed", "is_interval"])?,
        })
    }

    fn load(&mut self, rows: usize) -> Result<(), &'static str> {
        Column::load_all(&mut self.numbers, rows)?;
        Column::load_all(&mut self.owner, rows)?;
        Column::load_all(&mut self.event, rows)?;
        Column::load_all(&mut self.labels, rows)?;
        Column::load_all(&mut self.flags, rows)
    }

    fn event(&self, row: usize) -> StoredEvent<&[u8]> {
        let [name, family, unit, kind] = self.event.each_ref().map(|column| column.text(row));
        let [summed, _] = &self.flags;
        StoredEvent { name, family, unit, kind, is_summed: summed.value(row) == Some(&true) }
    }

    /// The label `file` stays that of the trace from which the row was made.
    fn labels(&self, row: usize) -> impl Iterator<Item = Label<'_>> {
        let ([keys, values], [_, file]) = (&self.labels, &self.owner);
        let pairs = keys.list(row).zip(values.list(row));
        let pairs = pairs.filter_map(|(key, value)| Some((&key?[..], &value?[..])));
        let file = file.text(row).map(|file| (&b"file"[..], file));
        pairs.chain(file).map(|(key, value)| Label { key, value: LabelValue::Text(value) })
    }

    fn sample<'a>(
        &'a self,
        row: usize,
        event: &'a Arc<Event>,
        labels: &'a [Label<'a>],
    ) -> Option<Sample<'a>> {
        let [time, unix_ns, pid, tid, cpu, weight, count] =
            self.numbers.each_ref().map(|column| column.value(row).copied());
        let ([comm, _], [_, interval]) = (&self.owner, &self.flags);
        Some(Sample {
            time: time.map(i64::cast_unsigned),
            is_interval: interval.value(row) == Some(&true),
            unix_ns,
            pid,
            tid,
            cpu: cpu.and_then(|cpu| cpu.try_into().ok()),
            comm: comm.text(row),
            labels,
            count: count.map_or(1, i64::cast_unsigned),
            ..Sample::new(event, weight?.try_into().ok()?)
        })
    }
}

/// Either the names are read, or the locations.
struct StackColumns {
    names: Column<Bytes>,
    ids: Column<i64>,
    numbers: [Column<i64>; 4],
    texts: [Column<Bytes>; 6],
    inlined: Column<bool>,
    locations: HashMap<i64, Location>,
    /// The last stack that was kept. The next one mostly starts alike.
    last_ids: Vec<i64>,
    sites: Vec<SiteId>,
}

impl StackColumns {
    fn open(group: &RowGroup, has_locations: bool) -> Result<Self, String> {
        let mut columns = Self {
            names: Column::absent(),
            ids: Column::absent(),
            numbers: std::array::from_fn(|_| Column::absent()),
            texts: std::array::from_fn(|_| Column::absent()),
            inlined: Column::absent(),
            locations: HashMap::default(),
            last_ids: Vec::new(),
            sites: Vec::new(),
        };
        if !has_locations {
            columns.names = Column::open(group, "stack")?;
            return Ok(columns);
        }
        let texts = ["function", "linkage_name", "file", "module", "build_id", "origin"]
            .map(|name| format!("locations.{name}"));
        columns.ids = Column::open(group, "location_ids")?;
        columns.numbers = Column::open_all(
            group,
            ["locations.id", "locations.line", "locations.file_offset", "locations.address"],
        )?;
        columns.texts = Column::open_all(group, texts.each_ref().map(String::as_str))?;
        columns.inlined = Column::open(group, "locations.inlined")?;
        Ok(columns)
    }

    fn load(&mut self, rows: usize) -> Result<(), &'static str> {
        self.names.load(rows)?;
        self.ids.load(rows)?;
        Column::load_all(&mut self.numbers, rows)?;
        Column::load_all(&mut self.texts, rows)?;
        self.inlined.load(rows)
    }

    /// Later rows need the locations that a row defines, whether or not it passes the filters.
    fn define_locations(&mut self, row: usize) {
        let mut first = 0;
        let ids = Vec::from_iter(self.numbers[0].list(row).map(|id| id.copied()));
        for same in ids.chunk_by(|a, b| a == b) {
            let mut location = self.frame(row, first).into_location();
            location.frames.extend((first + 1..first + same.len()).map(|index| self.frame(row, index).frame));
            location.frames.reverse();
            self.locations.extend(same[0].map(|id| (id, location.recognising_stand_in())));
            first += same.len();
        }
    }

    fn frame(&self, row: usize, index: usize) -> StoredFrame {
        let [_, line, offset, address] = self
            .numbers
            .each_ref()
            .map(|column| column.element(row, index).map(|number| number.cast_unsigned()));
        let [function, linkage_name, file, module, build_id, origin] = self
            .texts
            .each_ref()
            .map(|column| column.element(row, index).map(|text| Text::from(pprof::decode_text(text))));
        let frame = Frame {
            function: function.unwrap_or_default(),
            linkage_name,
            file,
            line: line.and_then(|line| line.try_into().ok()).unwrap_or(0),
            inlined: self.inlined.element(row, index) == Some(&true),
        };
        StoredFrame {
            frame,
            module,
            build_id: build_id.and_then(|digits| BuildId::from_hex(&digits)),
            offset,
            address,
            origin,
        }
    }

    fn sites(&mut self, row: usize, table: &mut SiteTable) -> Result<&[SiteId], &'static str> {
        let (names, ids) = (self.names.list(row), self.ids.list(row));
        if names.len().max(ids.len()) > MAX_FRAMES {
            return Err(TOO_DEEP);
        }
        let same = self.last_ids.iter().zip(ids.clone()).take_while(|(last, id)| Some(*last) == *id).count();
        self.last_ids.truncate(same);
        self.sites.truncate(same);
        for &id in ids.skip(same).flatten() {
            let site = table.intern_in_trace(&id.to_le_bytes(), || {
                Some(Site::Named(Arc::new(self.locations.get(&id)?.clone())))
            });
            self.sites.push(site.ok_or("a row refers to a location that is missing")?);
            self.last_ids.push(id);
        }
        for name in names.flatten() {
            let location = || Some(Location::named(&name[..]).recognising_stand_in());
            self.sites.extend(table.intern_named(name, location));
        }
        Ok(&self.sites)
    }
}
