//! Reads a GGUF file's header: its metadata and its table of tensors.

use super::constants::{DEFAULT_ALIGNMENT, MAGIC, tag};
use crate::manifest::{MAX_HEADER_BYTES, MAX_TENSORS, describe_start};
use crate::{Header, Manifest, Metadata, TensorInfo, Value};
use weft_core::TensorType;
use weft_core::error::{Error, Result, bail, ensure};

const MAX_KEYS: u64 = 1 << 16;
const MAX_NAME_BYTES: u64 = 1 << 10;
const MAX_ARRAY_ITEMS: u64 = 1 << 21;
const MAX_DIMENSIONS: u64 = 4;

/// Parses everything before the tensor data from the first bytes of a file.
pub fn read_header(start: &[u8]) -> Result<Header<Manifest>> {
    match (HeaderReader { bytes: start, at: 0 }).manifest() {
        Ok(manifest) => Ok(Header::Complete(manifest)),
        Err(ReadError::Needs(bytes)) => Ok(Header::Needs(bytes)),
        Err(ReadError::Invalid(error)) => Err(error),
    }
}

/// Why the header could not be read: it needs at least so many bytes, or it is invalid.
enum ReadError {
    Needs(usize),
    Invalid(Error),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

struct HeaderReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> HeaderReader<'a> {
    fn manifest(&mut self) -> Result<Manifest, ReadError> {
        let magic = self.take(4)?;
        ensure!(magic == MAGIC, InvalidModel, "not a GGUF file: {}", describe_start(self.bytes));
        let version = self.u32()?;
        ensure!(version & 0xffff != 0 || version == 0, Unsupported, "the GGUF file is big-endian");
        ensure!(
            matches!(version, 2 | 3),
            Unsupported,
            "the file has GGUF version {version}; Weft reads versions 2 and 3"
        );
        let tensor_count = self.count("tensors", MAX_TENSORS as u64)?;
        let key_count = self.count("metadata keys", MAX_KEYS)?;

        let mut metadata = Metadata::default();
        for _ in 0..key_count {
            let key = self.name()?;
            let value = self.value(&key)?;
            ensure!(metadata.set(&key, value), InvalidModel, "the GGUF file has the key {key} twice");
        }
        let mut tensors = (0..tensor_count).map(|_| self.tensor()).collect::<Result<Vec<_>, _>>()?;

        let alignment = metadata.get("general.alignment")?.unwrap_or(DEFAULT_ALIGNMENT);
        ensure!(alignment.is_power_of_two(), InvalidModel, "general.alignment is {alignment}, not a power of two");
        let data_start = (self.at as u64).next_multiple_of(alignment.into());
        // Of a tensor of an unknown type, it is only known that it has some bytes.
        let (mut expected, mut is_exact) = (0, true);
        for tensor in &mut tensors {
            let TensorInfo { name, offset, .. } = &tensor;
            let fits = *offset == expected || (*offset > expected && !is_exact);
            ensure!(fits, InvalidModel, "tensor {name} has offset {offset} where {expected} is due");
            is_exact = tensor.unknown_type.is_none();
            expected = (if is_exact { tensor.end() } else { offset + 1 }).next_multiple_of(alignment.into());
            tensor.offset += data_start;
        }
        Ok(Manifest { metadata, tensors })
    }

    fn tensor(&mut self) -> Result<TensorInfo, ReadError> {
        let name = self.name()?;
        let dimensions = u64::from(self.u32()?);
        ensure!(
            dimensions <= MAX_DIMENSIONS,
            InvalidModel,
            "tensor {name} has {dimensions} dimensions; the limit is {MAX_DIMENSIONS}"
        );
        let shape = (0..dimensions).map(|_| self.u64()).collect::<Result<Vec<_>, _>>()?;
        let id = self.u32()?;
        let kind = TensorType::from_id(id, &name).ok();
        let tensor = TensorInfo::new(name, kind.unwrap_or(TensorType::F32), &shape, self.u64()?)?;
        Ok(TensorInfo { unknown_type: kind.is_none().then_some(id), ..tensor })
    }

    fn value(&mut self, key: &str) -> Result<Value, ReadError> {
        Ok(match self.u32()? {
            tag::STRING => Value::String(self.string()?),
            tag::BOOL => Value::Bool(self.int(tag::BOOL, key)? != 0),
            tag @ (tag::F32 | tag::F64) => Value::Float(self.float(tag)?),
            tag::ARRAY => {
                let tag = self.u32()?;
                let items = 0..self.count(&format!("items in {key}"), MAX_ARRAY_ITEMS)?;
                let saturate = |n: i64| n.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
                match tag {
                    tag::ARRAY => bail!(InvalidModel, "{key} is a nested array"),
                    tag::STRING => Value::Strings(items.map(|_| self.string()).collect::<Result<_, _>>()?),
                    tag::F32 | tag::F64 => Value::Floats(items.map(|_| self.float(tag)).collect::<Result<_, _>>()?),
                    _ => Value::Ints(items.map(|_| self.int(tag, key).map(saturate)).collect::<Result<_, _>>()?),
                }
            }
            tag => Value::Int(self.int(tag, key)?),
        })
    }

    fn int(&mut self, tag: u32, key: &str) -> Result<i64, ReadError> {
        Ok(match tag {
            tag::U8 | tag::BOOL => u8::from_le_bytes(self.array()?).into(),
            tag::I8 => i8::from_le_bytes(self.array()?).into(),
            tag::U16 => u16::from_le_bytes(self.array()?).into(),
            tag::I16 => i16::from_le_bytes(self.array()?).into(),
            tag::U32 => self.u32()?.into(),
            tag::I32 => i32::from_le_bytes(self.array()?).into(),
            tag::U64 => self.u64()?.try_into().unwrap_or(i64::MAX),
            tag::I64 => i64::from_le_bytes(self.array()?),
            _ => bail!(InvalidModel, "{key} has the unknown value type {tag}"),
        })
    }

    fn float(&mut self, tag: u32) -> Result<f32, ReadError> {
        Ok(if tag == tag::F32 { f32::from_bits(self.u32()?) } else { f64::from_bits(self.u64()?) as f32 })
    }

    fn name(&mut self) -> Result<String, ReadError> {
        self.count("bytes in a name", MAX_NAME_BYTES).and_then(|len| self.text(len))
    }

    fn string(&mut self) -> Result<String, ReadError> {
        self.u64().and_then(|len| self.text(len))
    }

    fn text(&mut self, len: u64) -> Result<String, ReadError> {
        Ok(String::from_utf8_lossy(self.take(len)?).into_owned())
    }

    fn count(&mut self, what: &str, limit: u64) -> Result<u64, ReadError> {
        let count = self.u64()?;
        ensure!(count <= limit, InvalidModel, "the GGUF file claims {count} {what}; the limit is {limit}");
        Ok(count)
    }

    fn u32(&mut self) -> Result<u32, ReadError> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, ReadError> {
        self.array().map(u64::from_le_bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], ReadError> {
        Ok(self.take(N as u64)?.try_into().expect("took N bytes"))
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8], ReadError> {
        let limit = MAX_HEADER_BYTES >> 20;
        let fits = len <= (MAX_HEADER_BYTES - self.at) as u64;
        ensure!(fits, InvalidModel, "the GGUF header is damaged, or longer than the limit of {limit} MiB");
        let end = self.at + len as usize;
        let taken = self.bytes.get(self.at..end).ok_or(ReadError::Needs(end))?;
        self.at = end;
        Ok(taken)
    }
}
