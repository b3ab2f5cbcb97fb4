//! The buffers of a Parquet file's columns.

use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedRowGroupWriter;

pub struct ColumnBuffer<T: DataType> {
    values: Vec<T::T>,
    /// For each place, how many of the levels above its value exist.
    definitions: Vec<i16>,
    /// For each place in a list, 0 if it starts a row. Empty in any other column.
    repetitions: Vec<i16>,
}

impl<T: DataType> Default for ColumnBuffer<T> {
    fn default() -> Self {
        Self { values: Vec::new(), definitions: Vec::new(), repetitions: Vec::new() }
    }
}

impl<T: DataType> ColumnBuffer<T> {
    pub fn len(&self) -> usize {
        self.definitions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty()
    }

    /// Adds a row to a column of optional values.
    #[inline]
    pub fn push(&mut self, value: Option<T::T>) {
        self.definitions.push(value.is_some().into());
        self.values.extend(value);
    }

    /// Adds a row to a column of lists whose elements are required.
    pub fn push_list(&mut self, list: impl Iterator<Item = T::T>) {
        let before = self.values.len();
        self.values.extend(list);
        self.definitions.resize(self.len() + self.values.len() - before, 1);
        self.end_list();
    }

    /// Adds an optional element to the current row's list.
    pub fn push_element(&mut self, value: Option<T::T>) {
        self.definitions.push(1 + i16::from(value.is_some()));
        self.values.extend(value);
    }

    #[inline]
    pub fn end_list(&mut self) {
        let start = self.repetitions.len();
        if self.len() == start {
            self.definitions.push(0);
            self.repetitions.push(0);
            return;
        }
        self.repetitions.resize(self.len(), 1);
        self.repetitions[start] = 0;
    }

    pub fn write(self, group: &mut SerializedRowGroupWriter<'_, Vec<u8>>) -> Result<(), ParquetError> {
        Self::write_all([self], group)
    }

    /// Writes the next column from several buffers, of which only one need exist at a time.
    pub fn write_all(
        buffers: impl IntoIterator<Item = Self>,
        group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    ) -> Result<(), ParquetError> {
        let too_few = || ParquetError::General("the schema has too few columns".to_owned());
        let mut writer = group.next_column()?.ok_or_else(too_few)?;
        for buffer in buffers {
            let repetitions = Some(&buffer.repetitions[..]).filter(|levels| !levels.is_empty());
            writer.typed::<T>().write_batch(&buffer.values, Some(&buffer.definitions), repetitions)?;
        }
        writer.close()
    }
}
