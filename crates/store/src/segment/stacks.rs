//! The table of stacks. Each also has the sums of its rows, which answer the queries that need no dates and no labels.

use std::io;
use std::ops::Range;

use foldhash::HashMap;
use parquet::data_type::Int64Type;
use stackmill_columns::{Column, RowGroup};
use stackmill_model::Counts;

use crate::parquet_file::{DAMAGED, ParquetWriter, write_column};
use crate::sample_table::SampleTable;

const SCHEMA: &str = "message stack {
    optional int64 id;
    required group location_ids (LIST) { repeated group list { required int64 element; } }
    required group event_indexes (LIST) { repeated group list { required int64 element; } }
    required group weights (LIST) { repeated group list { required int64 element; } }
    required group samples (LIST) { repeated group list { required int64 element; } }
}";
const ROWS_AT_ONCE: usize = 1024;

/// `order` has the numbers of all stacks.
pub(super) fn encode(table: &SampleTable, order: &[u32]) -> io::Result<Vec<u8>> {
    let event_of =
        |series: &crate::sample_table::Series| table.events.iter().position(|own| *own == series.event);
    let events =
        Vec::from_iter(table.series.values.iter().map(|series| event_of(series).unwrap_or(0) as u32));
    let mut sums =
        Vec::from_iter(table.rows.iter().map(|row| ((row.stack, events[row.series as usize]), row.counts)));
    sums.sort_unstable_by_key(|&(key, _)| key);
    sums.dedup_by(|(later_key, counts), (key, sum)| {
        if later_key == key {
            *sum += *counts;
        }
        later_key == key
    });
    // Every stack has a row.
    let by_stack = Vec::from_iter(sums.chunk_by(|((stack, _), _), ((next, _), _)| stack == next));

    let stacks = &table.stacks;
    let mut writer = ParquetWriter::new(SCHEMA)?;
    writer.add_group(|group| {
        write_column::<Int64Type, _>(group, order, |column, &stack| column.push(Some(stacks.id(stack))))?;
        write_column::<Int64Type, _>(group, order, |column, &stack| {
            column
                .push_list(stacks.stack(stack).iter().map(|&location| stacks.locations[location as usize].0))
        })?;
        for index in 0..3 {
            write_column::<Int64Type, _>(group, order, |column, &stack| {
                let value = |&((_, event), counts): &((u32, u32), Counts)| {
                    [event.into(), counts.weight, counts.samples][index].cast_signed()
                };
                column.push_list(by_stack[stack as usize].iter().map(value))
            })?;
        }
        Ok(())
    })?;
    writer.finish(&())
}

/// Stacks of some kind of location.
pub(super) struct Stacks<T> {
    places: HashMap<i64, Range<u32>>,
    cells: Vec<T>,
}

impl<T> Stacks<T> {
    #[inline]
    pub fn get(&self, id: i64) -> Option<&[T]> {
        self.places.get(&id).map(|place| &self.cells[place.start as usize..place.end as usize])
    }

    /// In the order of the file.
    pub fn iter(&self) -> impl Iterator<Item = (i64, &[T])> {
        let mut places = Vec::from_iter(&self.places);
        places.sort_unstable_by_key(|(_, place)| (place.start, place.end));
        places.into_iter().map(|(&id, place)| (id, &self.cells[place.start as usize..place.end as usize]))
    }
}

/// Turns the ids of a column of lists into something else, each distinct one once.
pub(super) struct LocationLists<T> {
    column: Column<i64>,
    /// By the index of the id in the column's values.
    converted: Vec<Option<T>>,
}

impl<T: Copy> LocationLists<T> {
    fn open(group: &RowGroup) -> Result<Self, String> {
        Ok(Self { column: Column::open(group, "location_ids")?, converted: Vec::new() })
    }

    fn load(&mut self, rows: usize) -> Result<(), &'static str> {
        self.column.load(rows)?;
        self.converted.resize(self.column.values().len(), None);
        Ok(())
    }

    #[inline]
    fn append(
        &mut self,
        row: usize,
        out: &mut Vec<T>,
        mut convert: impl FnMut(i64) -> Option<T>,
    ) -> Option<()> {
        for &cell in self.column.cells(row) {
            let known = self.converted.get_mut(cell as usize)?;
            if known.is_none() {
                *known = convert(self.column.values()[cell as usize]);
            }
            out.push((*known)?);
        }
        Some(())
    }
}

/// Reads the stacks whose ids are wanted. `convert` gets the id of a location.
pub(super) fn read<T: Copy>(
    groups: &[RowGroup],
    is_wanted: impl Fn(i64) -> bool,
    mut convert: impl FnMut(i64) -> Option<T>,
) -> Result<Stacks<T>, String> {
    let mut stacks = Stacks { places: HashMap::default(), cells: Vec::new() };
    for group in groups {
        let (mut ids, mut lists) = (Column::<i64>::open(group, "id")?, LocationLists::open(group)?);
        for first in (0..group.layout.rows).step_by(ROWS_AT_ONCE) {
            let rows = ROWS_AT_ONCE.min(group.layout.rows - first);
            ids.load(rows)?;
            lists.load(rows)?;
            for row in 0..rows {
                let id = *ids.value(row).ok_or(DAMAGED)?;
                if is_wanted(id) {
                    let start = stacks.cells.len() as u32;
                    lists.append(row, &mut stacks.cells, &mut convert).ok_or(DAMAGED)?;
                    stacks.places.insert(id, start..u32::try_from(stacks.cells.len()).map_err(|_| DAMAGED)?);
                }
            }
        }
    }
    Ok(stacks)
}

/// Calls `visit` with the row, the stack's id, the event's index and the counts of each sum. No location is read.
pub(super) fn for_each_sum(
    group: &RowGroup,
    mut visit: impl FnMut(usize, i64, usize, Counts) -> Option<()>,
) -> Result<(), String> {
    let mut columns = Column::<i64>::open_all(group, ["id", "event_indexes", "weights", "samples"])?;
    for first in (0..group.layout.rows).step_by(ROWS_AT_ONCE) {
        let rows = ROWS_AT_ONCE.min(group.layout.rows - first);
        Column::load_all(&mut columns, rows)?;
        let [ids, events, weights, samples] = &columns;
        for row in 0..rows {
            let id = *ids.value(row).ok_or(DAMAGED)?;
            for ((event, weight), samples) in events.list(row).zip(weights.list(row)).zip(samples.list(row)) {
                let number = |value: Option<&i64>| value.map(|value| value.cast_unsigned()).ok_or(DAMAGED);
                let counts = Counts { weight: number(weight)?, samples: number(samples)? };
                visit(first + row, id, number(event)? as usize, counts).ok_or(DAMAGED)?;
            }
        }
    }
    Ok(())
}

/// Reads the stacks of some rows of one row group, in rising order. Nothing is read before the first.
pub(super) struct StackReader<'a, T> {
    group: &'a RowGroup,
    lists: Option<LocationLists<T>>,
    loaded: Range<usize>,
}

impl<'a, T: Copy> StackReader<'a, T> {
    pub fn new(group: &'a RowGroup) -> Self {
        Self { group, lists: None, loaded: 0..0 }
    }

    #[inline]
    pub fn stack(
        &mut self,
        row: usize,
        out: &mut Vec<T>,
        convert: impl FnMut(i64) -> Option<T>,
    ) -> Option<()> {
        if self.lists.is_none() {
            self.lists = LocationLists::open(self.group).ok();
        }
        let lists = self.lists.as_mut()?;
        while self.loaded.end <= row && self.loaded.end < self.group.layout.rows {
            self.loaded = self.loaded.end..self.group.layout.rows.min(self.loaded.end + ROWS_AT_ONCE);
            lists.load(self.loaded.len()).ok()?;
        }
        out.clear();
        lists.append(row.checked_sub(self.loaded.start)?, out, convert)
    }
}
