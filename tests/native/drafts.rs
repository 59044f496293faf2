//! A multi-token head's own logits, which the package shows only as guesses.

use crate::support::*;
use weft::batch::{Batch, Entry, Request};
use weft::context::{Context, ContextOptions};
use weft::models::Quantize;
use weft_core::{TensorType, Vector};
use weft_formats::gguf;

const WIDTH: usize = 32;

fn wave(len: usize, phase: usize) -> impl Iterator<Item = f32> {
    (0..len).map(move |index| ((index * index * 7 + index * 3 + phase * 11) % 101) as f32 / 50.0 - 1.0)
}

/// A Qwen 3.5 of one layer, and then a block with the tensors of a layer and `more`.
fn qwen35(more: &[(&str, usize, usize)]) -> Vec<u8> {
    let mut file = gguf::Writer::default();
    let sizes =
        [("block_count", 2), ("nextn_predict_layers", 1), ("full_attention_interval", 1), ("context_length", 64)];
    let shapes = [("embedding_length", WIDTH as u32), ("attention.head_count", 2), ("attention.head_count_kv", 1)];
    for (key, size) in sizes.into_iter().chain(shapes) {
        file.metadata.set(format!("qwen35.{key}"), size);
    }
    file.metadata.set("qwen35.attention.layer_norm_rms_epsilon", 1e-5);
    file.metadata.set("general.architecture", "qwen35");
    file.metadata.set("tokenizer.ggml.model", "llama");
    file.metadata.set("tokenizer.ggml.tokens", Vec::from_iter((0..VOCAB_SIZE).map(|token| format!("w{token}"))));

    let layer = [
        ("attn_norm", WIDTH, 1),
        ("attn_q", WIDTH, 2 * WIDTH),
        ("attn_k", WIDTH, WIDTH / 2),
        ("attn_v", WIDTH, WIDTH / 2),
        ("attn_q_norm", WIDTH / 2, 1),
        ("attn_k_norm", WIDTH / 2, 1),
        ("attn_output", WIDTH, WIDTH),
        ("post_attention_norm", WIDTH, 1),
        ("ffn_gate", WIDTH, 40),
        ("ffn_up", WIDTH, 40),
        ("ffn_down", 40, WIDTH),
    ];
    let ends = [("token_embd", WIDTH, VOCAB_SIZE as usize), ("output_norm", WIDTH, 1)];
    let groups = [("", &ends[..]), ("blk.0.", &layer), ("blk.1.", &layer), ("blk.1.nextn.", more)];
    let tensors = groups.into_iter().flat_map(|(prefix, tensors)| tensors.iter().map(move |tensor| (prefix, tensor)));
    for (phase, (prefix, &(name, columns, rows))) in tensors.enumerate() {
        let weights = wave(columns * rows, phase).map(|x| if rows == 1 { 1.0 + x / 2.0 } else { x / 3.0 });
        let bytes = Vec::from_iter(weights.flat_map(f32::to_le_bytes));
        file.add_tensor(&format!("{prefix}{name}.weight"), TensorType::F32, &[columns, rows], &bytes);
    }
    file.finish()
}

const HEAD: [(&str, usize, usize); 6] = [
    ("eh_proj", 2 * WIDTH, WIDTH),
    ("enorm", WIDTH, 1),
    ("hnorm", WIDTH, 1),
    ("shared_head_norm", WIDTH, 1),
    ("embed_tokens", WIDTH, VOCAB_SIZE as usize),
    ("shared_head_head", WIDTH, VOCAB_SIZE as usize),
];

#[test]
fn a_multi_token_head_gives_the_logits_of_llama_cpp() {
    // The first four of the last row, from build 9222 with a context of the type LLAMA_CONTEXT_TYPE_MTP. Its copies of these
    // files also state the settings that only it requires.
    for (tensors, expected) in [(3, [0.1079, 0.0753, -0.1275, 0.8509]), (6, [1.4167, -2.7089, 0.0851, -1.0415])] {
        let model = load_in_pieces(&qwen35(&HEAD[..tensors]), 1 << 20, Quantize::None, cpu()).unwrap();
        let head = model.multi_token_head.clone().unwrap();
        let mut batch = Batch::default();
        for index in 0..5 {
            let mut state = Vector::new(wave(WIDTH, 50 + index).collect()).unwrap();
            state.table_row = 3 + 7 * index as u32;
            batch.push(Entry { requests: &[Request::Logits], ..Entry::new(state) });
        }
        let rows = logits(&mut Context::with_plan(head, model, ContextOptions::default()).unwrap(), &batch);
        let actual = &rows[4 * VOCAB_SIZE as usize..][..4];
        assert!(root_mean_square_error(actual, &expected) < 2e-3, "{tensors} tensors: {actual:?}");
    }
}

#[test]
fn a_head_changes_neither_the_logits_nor_the_fingerprint_and_a_broken_one_is_left_out() {
    let mut damaged = qwen35(&HEAD);
    weights_of(&mut damaged, "blk.1.nextn.enorm.weight")[3] = f32::NAN.to_le_bytes();
    let files = [(qwen35(&[]), false), (qwen35(&HEAD[..2]), false), (damaged, false), (qwen35(&HEAD), true)];
    let [without, others @ ..] = files.map(|(file, has_head)| {
        let model = load_in_pieces(&file, 999, Quantize::None, cpu()).unwrap();
        assert_eq!(model.multi_token_head.is_some(), has_head);
        (model.fingerprint, logits(&mut Context::new(model, ContextOptions::default()).unwrap(), &batch(0..9, |_| 0)))
    });
    assert!(others.iter().all(|other| *other == without));
}
