//! Each mat-mul kernel against the scalar reference.

use super::kernels::kernels_for;
use super::panel::TOKEN_RUN;
use super::*;
use crate::processor::{Processor, RelaxedDotKind};
use crate::simd::{PairSums, RELAXED_DOT, RelaxedDot, ZERO, v128};
use crate::threads::Pool;
use bytemuck::{cast_slice, cast_slice_mut, pod_collect_to_vec};
use fastrand::Rng;
use half::f16;
use weft_core::TensorType;
use weft_core::backend::{ROW_RUN, WeightShape, WeightUse};
use weft_core::plan::Activation;
use weft_quant::write_scales;
use weft_reference::dequantize;

/// The rows fill more than one panel, and end in an incomplete quad.
const ROWS: usize = 21;
const COLUMNS: usize = 512;
/// With so many, any processor splits an output matrix.
const THREADS: usize = 8;
const PLAIN: Processor = Processor { relaxed_dot: RelaxedDotKind::Absent, is_arm: false };

/// Emulates in turn each behaviour that the specification allows or that an engine is known to have, and gives the
/// processors whose kernels may then run.
fn processors() -> impl Iterator<Item = Processor> {
    let pair_sums = [PairSums::Saturate, PairSums::Wrap, PairSums::Exact];
    let engines =
        [false, true].into_iter().flat_map(move |signed| pair_sums.map(|pair_sums| RelaxedDot { signed, pair_sums }));
    let relaxed = engines.map(|engine| {
        RELAXED_DOT.set(engine);
        Processor::probe().relaxed_dot
    });
    relaxed
        .chain([RelaxedDotKind::Absent])
        .flat_map(|relaxed_dot| [false, true].map(|is_arm| Processor { relaxed_dot, is_arm }))
}

/// Each way to pack a matrix without changing its numbers.
fn packings() -> impl Iterator<Item = (TensorType, WeightUse)> {
    TensorType::ALL.into_iter().map(|kind| (kind, WeightUse::Matrix)).chain([(TensorType::Q8_0, WeightUse::Output)])
}

/// Random file blocks with finite scales. In the first four rows, all other bytes have one extreme value.
fn weights(kind: TensorType, rng: &mut Rng) -> Vec<u8> {
    let block_bytes = kind.block().1;
    let mut bytes = Vec::new();
    while bytes.len() < ROWS * kind.row_bytes(COLUMNS) {
        let extreme = [0x00, 0xff, 0x80, 0x7f].get(bytes.len() / kind.row_bytes(COLUMNS)).filter(|_| !kind.is_float());
        let mut block: Vec<u8> = (0..block_bytes).map(|_| extreme.copied().unwrap_or_else(|| rng.u8(..))).collect();
        let mut small = || rng.u8(..0x40) | rng.u8(..) & 0x80;
        match kind.is_float() {
            true => block.fill_with(small),
            false => write_scales(kind, &mut block, [(); 2].map(|()| f16::from_le_bytes([small(), small()]))),
        }
        bytes.extend(block);
    }
    bytes
}

/// Whole numbers that reach 127 in each block, so that quantising them changes nothing. Two tokens are all extremes.
fn activations(tokens: usize, rng: &mut Rng) -> Vec<f32> {
    let activation = |i: usize| match i / COLUMNS {
        0 => 127.0,
        1 => -127.0,
        _ if i % 32 == 5 => -127.0,
        _ => rng.i8(-127..).into(),
    };
    (0..tokens * COLUMNS).map(activation).collect()
}

fn noise(len: usize, rng: &mut Rng) -> Vec<f32> {
    (0..len).map(|_| rng.f32() - 0.5).collect()
}

fn packed((kind, usage): (TensorType, WeightUse), processor: Processor, bytes: &[u8]) -> PackedMatrix {
    let mut matrix =
        PackedMatrix::reserve(WeightShape { kind, rows: ROWS, columns: COLUMNS, usage }, processor, THREADS).unwrap();
    for (run, rows) in bytes.chunks(ROW_RUN * kind.row_bytes(COLUMNS)).enumerate() {
        matrix.write_rows(&Pool::default(), run * ROW_RUN, rows);
    }
    matrix
}

fn scratch(tokens: usize) -> Vec<v128> {
    vec![ZERO; scratch_len(tokens as u64, COLUMNS as u64) as usize]
}

/// The outputs of a mat-mul, which hold 1 before it.
fn finished(linear: Linear<'_>, floats: &[f32], finish: Finish<'_>) -> Vec<f32> {
    let (input, tokens): (Vec<v128>, _) = (pod_collect_to_vec(floats), floats.len() / COLUMNS);
    let mut out: Vec<v128> = pod_collect_to_vec(&vec![1f32; tokens * ROWS.next_multiple_of(4)]);
    multiply(&Pool::default(), &input, &mut scratch(tokens), &mut [(linear, &mut out[..])].into_iter(), finish);
    cast_slice::<_, f32>(&out).chunks(ROWS.next_multiple_of(4)).flat_map(|row| row[..ROWS].to_vec()).collect()
}

fn product(matrix: &PackedMatrix, floats: &[f32]) -> Vec<f32> {
    finished(Linear::new(matrix, None), floats, Finish::Store)
}

/// The terms of output `index`, of `[token][row]`.
fn terms<'a>(weights: &'a [f32], input: &'a [f32], index: usize) -> impl Iterator<Item = f64> + Clone + 'a {
    let pairs = weights[index % ROWS * COLUMNS..][..COLUMNS].iter().zip(&input[index / ROWS * COLUMNS..]);
    pairs.map(|(&weight, &x)| f64::from(weight) * f64::from(x))
}

#[test]
fn every_kernel_matches_the_scalar_product_on_every_engine() {
    let mut rng = Rng::with_seed(1);
    for packing @ (kind, _) in packings() {
        let (bytes, input) = (weights(kind, &mut rng), activations(5, &mut rng));
        let floats = dequantize(kind, &bytes);
        for processor in processors() {
            for (index, actual) in product(&packed(packing, processor, &bytes), &input).into_iter().enumerate() {
                let terms = terms(&floats, &input, index);
                let (expected, magnitude): (f64, f64) = (terms.clone().sum(), terms.map(f64::abs).sum());
                let error = (f64::from(actual) - expected).abs();
                assert!(error <= 4e-6 * magnitude, "{packing:?} {processor:?} output {index}: {actual} for {expected}");
            }
        }
    }
}

#[test]
fn a_token_gets_the_same_bits_alone_and_among_others() {
    let mut rng = Rng::with_seed(2);
    for packing @ (kind, _) in packings().chain([(TensorType::F16, WeightUse::Approximate)]) {
        let (bytes, input) = (weights(kind, &mut rng), noise((TOKEN_RUN + 7) * COLUMNS, &mut rng));
        for processor in processors() {
            let matrix = packed(packing, processor, &bytes);
            let in_runs = |tokens| {
                input.chunks(tokens * COLUMNS).flat_map(|run| product(&matrix, run)).map(f32::to_bits).collect()
            };
            let alone: Vec<u32> = in_runs(1);
            for tokens in [2, 5, TOKEN_RUN + 7] {
                assert!(in_runs(tokens) == alone, "{packing:?} {processor:?} in runs of {tokens}");
            }
        }
    }
}

#[test]
fn a_bias_a_sum_and_a_gate_follow_the_product() {
    let mut rng = Rng::with_seed(5);
    let [matrix, other] =
        [(); 2].map(|()| packed((TensorType::Q4_0, WeightUse::Matrix), PLAIN, &weights(TensorType::Q4_0, &mut rng)));
    let bias = noise(ROWS.next_multiple_of(4), &mut rng);
    let vectors = pod_collect_to_vec(&bias);
    let (linear, factor) = (Linear::new(&matrix, Some(&vectors)), Linear::new(&other, None));
    for tokens in [1, 3, TOKEN_RUN + 7] {
        let input: Vec<_> = noise(tokens * COLUMNS, &mut rng).iter().map(|x| x / 16.0).collect();
        let [sums, factors] = [&matrix, &other].map(|matrix| product(matrix, &input));
        let expect = |finish, formula: fn(f32, f32) -> f32| {
            for (index, actual) in finished(linear, &input, finish).into_iter().enumerate() {
                let expected = formula(sums[index] + bias[index % ROWS], factors[index]);
                assert!(
                    (actual - expected).abs() <= 1e-5 * expected.abs().max(1.0),
                    "{tokens}: {actual} for {expected}"
                );
            }
        };
        expect(Finish::Add, |sum, _| sum + 1.0);
        expect(Finish::Activate(Activation::Tanh, None), |sum, _| sum.tanh());
        expect(Finish::Activate(Activation::Silu, Some(factor)), |sum, factor| sum / (1.0 + (-sum).exp()) * factor);
    }
}

#[test]
fn rotated_weights_keep_eight_bits_beside_a_huge_activation() {
    let mut rng = Rng::with_seed(6);
    let halves: Vec<_> = noise(ROWS * COLUMNS, &mut rng).into_iter().map(f16::from_f32).collect();
    let (floats, mut input) = (dequantize(TensorType::F16, cast_slice(&halves)), noise(3 * COLUMNS, &mut rng));
    input.iter_mut().step_by(128).for_each(|outlier| *outlier = 30.0);
    for processor in processors() {
        let matrix = packed((TensorType::F16, WeightUse::Approximate), processor, cast_slice(&halves));
        let (mut errors, mut squares) = (0.0, 0.0);
        for (index, actual) in product(&matrix, &input).into_iter().enumerate() {
            let expected: f64 = terms(&floats, &input, index).sum();
            (errors, squares) = (errors + (f64::from(actual) - expected).powi(2), squares + expected.powi(2));
        }
        // Rounding to 255 levels, of which the largest is about 2.7 deviations, leaves 0.6%.
        assert!((1e-3..1e-2).contains(&(errors / squares).sqrt()), "{processor:?}: {}", (errors / squares).sqrt());
    }
}

#[test]
fn no_output_of_a_split_matrix_passes_its_bound_and_chosen_rows_get_the_same_bits() {
    let (mut rng, pool) = (Rng::with_seed(7), Pool::default());
    for processor in processors() {
        let bytes = weights(TensorType::Q8_0, &mut rng);
        let matrix = packed((TensorType::Q8_0, WeightUse::Output), processor, &bytes);
        // The extreme rows and tokens have all low bits at one end, so that their bounds have nothing to spare.
        let inputs = [activations(3, &mut rng), noise(20 * COLUMNS, &mut rng), vec![0.0; COLUMNS]].concat();
        for floats in inputs.chunks(COLUMNS) {
            let (input, exact, mut out) =
                (pod_collect_to_vec(floats), product(&matrix, floats), [ZERO; ROWS.div_ceil(4)]);
            let rows = rng.u32(..1 << ROWS) & rng.u32(..) & rng.u32(..);
            matrix.multiply_rows(&pool, &input, &mut scratch(1), &[rows], &mut out, &|_, _| {});
            assert!((0..ROWS).all(|row| rows >> row & 1 == 0 || cast_slice::<_, f32>(&out)[row] == exact[row]));
            matrix.upper_bounds(&pool, &input, &mut scratch(1), &mut out);
            for (row, (&bound, &exact)) in cast_slice::<_, f32>(&out).iter().zip(&exact).enumerate() {
                assert!(bound >= exact, "{processor:?} row {row}: {bound} < {exact}");
            }
        }
    }
}

#[test]
fn rows_read_back_as_the_file_has_them() {
    let mut rng = Rng::with_seed(3);
    for (packing @ (kind, _), processor) in packings().flat_map(|packing| processors().map(move |one| (packing, one))) {
        let bytes = weights(kind, &mut rng);
        let (matrix, mut row) = (packed(packing, processor, &bytes), [ZERO; COLUMNS / 4]);
        for (index, expected) in dequantize(kind, &bytes).chunks(COLUMNS).enumerate() {
            matrix.read_row(index, &mut row);
            let largest = expected.iter().fold(0.0, |largest, x| x.abs().max(largest));
            let close = |(actual, expected): (&mut f32, &f32)| (*actual - expected).abs() <= 1e-6 * largest;
            assert!(cast_slice_mut(&mut row).iter_mut().zip(expected).all(close), "{packing:?} row {index}");
        }
    }
}

#[test]
fn q4_0_lies_as_the_header_of_packing_draws_it() {
    let bytes = weights(TensorType::Q4_0, &mut Rng::with_seed(4));
    let matrix = packed((TensorType::Q4_0, WeightUse::Matrix), PLAIN, &bytes);
    // The second strip of rows 8 to 11.
    let strip = &matrix.panels(0, 1).quads[2][72..][..72];
    let file_block = |row: usize| &bytes[((8 + row) * COLUMNS / 32 + 1) * 18..][..18];
    let code = |row: usize, column: usize| file_block(row)[2 + column % 16] >> (column / 16 * 4) & 15;
    assert_eq!(strip[..8], [0, 1, 2, 3].map(|row| &file_block(row)[..2]).concat());
    for (at, &byte) in strip[8..].iter().enumerate() {
        let (lane, column) = (at / 4 % 4, at / 16 * 8 + at % 8);
        assert_eq!([byte & 15, byte >> 4], [code(lane, column), code([1, 0, 3, 2][lane], column)], "byte {at}");
    }
}

#[test]
fn packed_weights_are_little_larger_than_the_file() {
    for (kind, usage) in packings() {
        for processor in processors() {
            let (kernels, _) =
                kernels_for(WeightShape { kind, rows: ROWS, columns: COLUMNS, usage }, processor, THREADS);
            let packed: usize = (kernels.quad_bytes)(COLUMNS).iter().sum();
            let percent = match kind {
                TensorType::IQ2_XXS => 113,
                TensorType::IQ1_S | TensorType::IQ2_XS | TensorType::IQ3_S | TensorType::TQ1_0 => 123,
                _ => 106,
            };
            assert!(100 * packed <= percent * 4 * kind.row_bytes(COLUMNS), "{kind:?}");
        }
    }
}
