//! The columns that define locations.

use parquet::data_type::{BoolType, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedRowGroupWriter;
use stackmill_columns::{ColumnBuffer, Definition};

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
