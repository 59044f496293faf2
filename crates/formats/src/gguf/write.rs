//! Writes GGUF files, such as importance matrices.

use super::constants::{DEFAULT_ALIGNMENT, MAGIC, tag};
use crate::{Metadata, Value};
use weft_core::TensorType;

const VERSION: u32 = 3;

/// Builds a small GGUF file in memory.
#[derive(Default)]
pub struct Writer {
    pub metadata: Metadata,
    tensor_count: u64,
    table: Vec<u8>,
    data: Vec<u8>,
}

impl Writer {
    /// `shape` starts with the row length.
    pub fn add_tensor(&mut self, name: &str, kind: TensorType, shape: &[usize], data: &[u8]) {
        self.tensor_count += 1;
        let mut table = ByteWriter(&mut |bytes| self.table.extend_from_slice(bytes));
        table.string(name).u32(shape.len() as u32);
        for &size in shape {
            table.u64(size as u64);
        }
        table.u32(kind as u32).u64(self.data.len() as u64);
        self.data.extend_from_slice(data);
        align(&mut self.data);
    }

    pub fn finish(self) -> Vec<u8> {
        let mut file = Vec::new();
        write_metadata(&self.metadata, self.tensor_count, &mut |bytes| file.extend_from_slice(bytes));
        file.extend(self.table);
        align(&mut file);
        file.extend(self.data);
        file
    }
}

/// Gives `out` the start of a file, a few bytes at a time. Without tensors, that is a whole header.
pub fn write_metadata(metadata: &Metadata, tensor_count: u64, out: &mut dyn FnMut(&[u8])) {
    let mut file = ByteWriter(out);
    file.raw(MAGIC).u32(VERSION).u64(tensor_count).u64(metadata.iter().len() as u64);
    for (key, value) in metadata.iter() {
        file.string(key).value(value);
    }
}

fn align(bytes: &mut Vec<u8>) {
    bytes.resize(bytes.len().next_multiple_of(DEFAULT_ALIGNMENT as usize), 0);
}

struct ByteWriter<'a>(&'a mut dyn FnMut(&[u8]));

impl ByteWriter<'_> {
    fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            // llama.cpp insists on u32 for counts and sizes.
            Value::Int(n) => match u32::try_from(*n) {
                Ok(n) => self.u32(tag::U32).u32(n),
                Err(_) => self.u32(tag::I64).raw(&n.to_le_bytes()),
            },
            Value::Float(x) => self.u32(tag::F32).raw(&x.to_le_bytes()),
            Value::Bool(flag) => self.u32(tag::BOOL).raw(&[u8::from(*flag)]),
            Value::String(text) => self.u32(tag::STRING).string(text),
            Value::Ints(items) => self.array(tag::I32, items.len()).raw(bytemuck::cast_slice(items)),
            Value::Floats(items) => self.array(tag::F32, items.len()).raw(bytemuck::cast_slice(items)),
            Value::Strings(items) => items.iter().fold(self.array(tag::STRING, items.len()), |out, s| out.string(s)),
        }
    }

    fn array(&mut self, tag: u32, len: usize) -> &mut Self {
        self.u32(tag::ARRAY).u32(tag).u64(len as u64)
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.u64(text.len() as u64).raw(text.as_bytes())
    }

    fn u32(&mut self, n: u32) -> &mut Self {
        self.raw(&n.to_le_bytes())
    }

    fn u64(&mut self, n: u64) -> &mut Self {
        self.raw(&n.to_le_bytes())
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        (self.0)(bytes);
        self
    }
}
