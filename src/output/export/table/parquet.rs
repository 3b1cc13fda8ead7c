//! The format `parquet`: one table, in which every column is nullable.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use forbear_common::error::{Context, Result};
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::{Column, Kind, Table, Value};
use crate::output::file::{CANNOT_WRITE, OutputFile};

/// A row group is held in memory, so it ends at about this size.
const GROUP_BYTES: usize = 16 << 20;
/// About what a value takes in memory beside its text.
const VALUE_BYTES: usize = 48;

/// One column of a row group. Only the list of its kind is used.
#[derive(Default)]
struct Chunk {
    /// 1 for each value, and 0 for each null.
    levels: Vec<i16>,
    bools: Vec<bool>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    texts: Vec<ByteArray>,
}

pub fn write(table: &Table<'_>, path: &Path) -> Result<()> {
    let mut out = OutputFile::open(path)?;
    let fields = table.columns().iter().map(field_of).collect::<Result<_, _>>().context(|| CANNOT_WRITE)?;
    let schema = Type::group_type_builder("schema").with_fields(fields).build().context(|| CANNOT_WRITE)?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer =
        SerializedFileWriter::new(out.writer(), schema.into(), properties.into()).context(|| CANNOT_WRITE)?;
    let (mut chunks, mut bytes): (Vec<_>, _) =
        (table.columns().iter().map(|_| Chunk::default()).collect(), 0);
    table.each_row(|row| {
        for ((value, column), chunk) in row.iter().zip(table.columns()).zip(&mut chunks) {
            bytes += VALUE_BYTES + chunk.push(value, column.kind);
        }
        if bytes >= GROUP_BYTES {
            bytes = 0;
            write_group(&mut writer, table.columns(), &mut chunks).context(|| CANNOT_WRITE)?;
        }
        Ok(())
    })?;
    if bytes > 0 {
        write_group(&mut writer, table.columns(), &mut chunks).context(|| CANNOT_WRITE)?;
    }
    writer.close().context(|| CANNOT_WRITE)?;
    out.finish()
}

fn field_of(Column { name, kind }: &Column) -> parquet::errors::Result<Arc<Type>> {
    let (physical, meaning) = match kind {
        Kind::Bool => (Physical::BOOLEAN, ConvertedType::NONE),
        Kind::Integer => (Physical::INT64, ConvertedType::NONE),
        Kind::Float => (Physical::DOUBLE, ConvertedType::NONE),
        Kind::Text => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
    };
    Type::primitive_type_builder(name, physical)
        .with_repetition(Repetition::OPTIONAL)
        .with_converted_type(meaning)
        .build()
        .map(Arc::new)
}

impl Chunk {
    /// Returns the length of the value's text, if it is kept as text.
    fn push(&mut self, value: &Value<'_>, kind: Kind) -> usize {
        self.levels.push((*value != Value::Null).into());
        match (value, kind) {
            (Value::Null, _) => {}
            (Value::Bool(flag), Kind::Bool) => self.bools.push(*flag),
            (Value::Integer(number), Kind::Integer) => self.integers.push(*number),
            (Value::Integer(number), Kind::Float) => self.floats.push(*number as f64),
            (Value::Float(number, _), Kind::Float) => self.floats.push(*number),
            _ => {
                let text = value.text();
                self.texts.push(text.as_bytes().to_vec().into());
                return text.len();
            }
        }
        0
    }
}

fn write_group(
    writer: &mut SerializedFileWriter<impl Write + Send>,
    columns: &[Column],
    chunks: &mut [Chunk],
) -> parquet::errors::Result<()> {
    let mut group = writer.next_row_group()?;
    for (column, chunk) in columns.iter().zip(chunks) {
        let Chunk { levels, bools, integers, floats, texts } = std::mem::take(chunk);
        let Some(mut out) = group.next_column()? else { break };
        match column.kind {
            Kind::Bool => out.typed::<BoolType>().write_batch(&bools, Some(&levels), None),
            Kind::Integer => out.typed::<Int64Type>().write_batch(&integers, Some(&levels), None),
            Kind::Float => out.typed::<DoubleType>().write_batch(&floats, Some(&levels), None),
            Kind::Text => out.typed::<ByteArrayType>().write_batch(&texts, Some(&levels), None),
        }?;
        out.close()?;
    }
    group.close().map(drop)
}
