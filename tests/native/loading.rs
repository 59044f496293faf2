//! The streaming loader, and the conversions that it applies to weights.

use crate::support::*;
use weft::context::{Context, ContextOptions};
use weft::models::{Loader, Quantize};
use weft_core::TensorType;
use weft_core::error::Code;
use weft_formats::keys::TIED_OUTPUT;
use weft_formats::{Header, gguf};
use weft_reference::dequantize;

#[test]
fn pieces_of_any_size_give_the_same_model() {
    let file = model_file(PLAIN);
    let load = |piece| {
        let model = load_in_pieces(&file, piece, Quantize::Q8_0, cpu()).unwrap();
        (model.fingerprint, logits(&mut Context::new(model, ContextOptions::default()).unwrap(), &batch(0..4, |_| 0)))
    };
    for piece in [1, 127, 2048, 5000] {
        assert_eq!(load(piece), load(file.len()));
    }
}

#[test]
fn the_checksum_covers_every_byte_however_the_file_is_cut() {
    let file = [model_file(PLAIN), vec![0; 9]].concat();
    let checksum = |bytes: &[u8], piece: usize, discards: bool| {
        let Ok(Header::Complete(manifest)) = gguf::read_header(&file) else { panic!("the file is sound") };
        let mut loader = Loader::new(manifest, Quantize::Auto, cpu()).unwrap();
        loader.weights.allocate().unwrap();
        if discards {
            loader.weights.discard_weights();
        }
        (0..)
            .step_by(piece)
            .zip(bytes.chunks(piece))
            .for_each(|(at, bytes)| loader.weights.write(0, at, bytes).unwrap());
        loader.weights.checksum()
    };
    let expected = checksum(&file, file.len(), false);
    assert!([1, 127, 5000].iter().all(|&piece| checksum(&file, piece, piece > 1) == expected));
    // These bytes lie in the header, in every matrix, and in the padding at the end.
    for at in (30..file.len()).step_by(4000).chain([file.len() - 13, file.len() - 1]) {
        let mut damaged = file.clone();
        damaged[at] ^= 1;
        assert_ne!(checksum(&damaged, 5000, true), expected, "byte {at}");
    }
}

#[test]
fn a_file_that_ends_early_is_called_truncated() {
    let file = model_file(PLAIN);
    let outcome = load_in_pieces(&file[..file.len() - 1], 4096, Quantize::None, cpu());
    assert_fails(outcome, Code::InvalidModel, "truncated: it ends before tensor blk.1.ffn_down");
}

#[test]
fn a_tied_matrix_that_is_saved_twice_must_agree_in_every_weight() {
    const COLUMNS: usize = 32;
    let rows = VOCAB_SIZE as usize;
    // Every float type holds these weights exactly.
    let embeddings = Vec::from_iter((0..rows * COLUMNS).map(|index| (index % 61) as f32 / 64.0));
    let load = |kind, output: &[f32]| {
        let bytes: Vec<u8> = match kind {
            TensorType::F16 => output.iter().flat_map(|&x| half::f16::from_f32(x).to_le_bytes()).collect(),
            TensorType::BF16 => output.iter().flat_map(|&x| half::bf16::from_f32(x).to_le_bytes()).collect(),
            _ => bytemuck::cast_slice(output).to_vec(),
        };
        let mut file = writer(PLAIN);
        file.add_tensor(TIED_OUTPUT, kind, &[COLUMNS, rows], &bytes);
        let mut file = file.finish();
        weights_of(&mut file, "token_embd.weight").copy_from_slice(bytemuck::cast_slice(&embeddings));
        load_in_pieces(&file, 1000, Quantize::None, cpu())
    };
    for kind in [TensorType::F32, TensorType::F16, TensorType::BF16] {
        load(kind, &embeddings).unwrap();
        for index in [0, 8, 20 * COLUMNS - 1, rows * COLUMNS - 1] {
            let mut output = embeddings.clone();
            output[index] += 1.0;
            assert_fails(load(kind, &output), Code::Unsupported, "lm_head.weight differs from the embeddings");
        }
    }
}

#[test]
fn quantising_rounds_to_the_nearest_level() {
    // The largest weight is 127 steps of Q8_0, and -8 of Q4_0.
    for (kind, step, largest, expected) in [
        (TensorType::Q8_0, 0.25, 127.0, [127.0, 3.0, -3.0, 8.0, -8.0]),
        (TensorType::Q4_0, -0.5, -8.0, [-8.0, 3.0, -3.0, 7.0, -8.0]),
    ] {
        let mut floats = [0.0f32; 32];
        floats[17..22].copy_from_slice(&[largest, 2.6, -3.4, 7.9, -7.6].map(|steps| steps * step));
        let mut block = Vec::new();
        weft_quant::quantize(TensorType::F32, kind, bytemuck::cast_slice(&floats), &mut block);
        floats[17..22].copy_from_slice(&expected.map(|steps| steps * step));
        assert_eq!(dequantize(kind, &block), floats);
    }
}

#[test]
fn floats_narrow_to_the_nearest_f16() {
    let edges = [0.0, -0.0, 2.98e-8, 2.99e-8, 6.1e-5, 6.104e-5, 1.0 + 1.0 / 2048.0, 65519.0, 65520.0, -3e38];
    let mut random = fastrand::Rng::with_seed(1);
    let drawn = std::iter::repeat_with(|| (random.f32() - 0.5) * 2f32.powi(random.i32(-26..18)));
    let (floats, mut halves) = (edges.into_iter().chain(drawn).take(1 << 14).collect::<Vec<f32>>(), Vec::new());
    weft_quant::quantize(TensorType::F32, TensorType::F16, bytemuck::cast_slice(&floats), &mut halves);
    assert!(halves == floats.iter().flat_map(|&x| half::f16::from_f32(x).to_le_bytes()).collect::<Vec<_>>());
}
