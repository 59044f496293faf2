//! Turns the pieces of a file into the numbers of its tensors, one whole tensor at a time.

use half::f16;
use weft_core::TensorType;
use weft_core::error::{Result, ensure};
use weft_core::heap::{reserved, zeroed};
use weft_formats::TensorInfo;
use xxhash_rust::xxh3::Xxh3Default;

pub struct TensorStream {
    /// In the order of their bytes.
    tensors: Vec<TensorInfo>,
    /// The index of the tensor that is arriving, and its bytes so far.
    next: usize,
    partial: Vec<u8>,
    offset: u64,
    /// Of all bytes so far.
    pub hash: Xxh3Default,
}

impl TensorStream {
    pub fn new(tensors: Vec<TensorInfo>) -> Result<Self> {
        for tensor @ TensorInfo { name, kind, .. } in &tensors {
            tensor.require_known_type()?;
            let is_usable = kind.is_float() || *kind == TensorType::Q8_0;
            ensure!(is_usable, Unsupported, "tensor {name:.200} has type {kind:?}; here Weft reads floats and Q8_0");
        }
        Ok(Self { tensors, next: 0, partial: Vec::new(), offset: 0, hash: Xxh3Default::new() })
    }

    /// The offset at which the last tensor ends.
    pub fn end(&self) -> u64 {
        self.tensors.last().map_or(0, TensorInfo::end)
    }

    /// Takes the file's next piece, and gives `take` the index and the numbers of each tensor that it completes.
    pub fn write(&mut self, piece: &[u8], take: &mut dyn FnMut(usize, Box<[f32]>) -> Result<()>) -> Result<()> {
        let (start, end) = (self.offset, self.offset + piece.len() as u64);
        self.hash.update(piece);
        self.offset = end;
        while let Some(tensor) = self.tensors.get(self.next).filter(|tensor| tensor.offset < end) {
            if self.partial.is_empty() {
                self.partial = reserved(tensor.bytes(), "loading")?;
            }
            let [from, to] = [tensor.offset, tensor.end()].map(|at| (at.clamp(start, end) - start) as usize);
            self.partial.extend_from_slice(&piece[from..to]);
            if tensor.end() > end {
                break;
            }
            take(self.next, numbers_of(tensor, &std::mem::take(&mut self.partial))?)?;
            self.next += 1;
        }
        Ok(())
    }

    pub fn require_whole(&self) -> Result<()> {
        ensure!(
            self.next == self.tensors.len(),
            InvalidModel,
            "the file is truncated: it should have {} bytes",
            self.end()
        );
        Ok(())
    }
}

fn numbers_of(TensorInfo { name, kind, rows, columns, .. }: &TensorInfo, bytes: &[u8]) -> Result<Box<[f32]>> {
    let is_sound = bytes.len() == rows * kind.row_bytes(*columns) && weft_quant::are_finite(*kind, bytes);
    ensure!(is_sound, InvalidModel, "tensor {name:.200} is damaged: it has weights that are infinite or not numbers");
    let mut numbers = zeroed(*rows as u64 * *columns as u64, "loading")?;
    if kind.is_float() {
        weft_quant::widen_floats(*kind, bytes, &mut numbers);
        return Ok(numbers);
    }
    // A block of Q8_0 is a scale and 32 bytes.
    for (numbers, block) in numbers.chunks_mut(32).zip(bytes.chunks(34)) {
        let scale = f16::from_le_bytes([block[0], block[1]]).to_f32();
        numbers.iter_mut().zip(&block[2..]).for_each(|(number, &code)| *number = scale * f32::from(code as i8));
    }
    Ok(numbers)
}
