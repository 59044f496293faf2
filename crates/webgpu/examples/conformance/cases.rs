//! The cases. Their shapes miss every boundary of the kernels: quads, panels, blocks, tiles, bundles and workgroups.

use crate::model::TestModel;
use crate::random_plan::write_random_plan;
use crate::script::{Script, Setting, USUAL};
use std::f32::consts::SQRT_2;
use weft_core::TensorType;
use weft_core::TensorType::*;
use weft_core::plan::Activation::*;
use weft_core::plan::Pairing::*;
use weft_core::plan::*;

pub struct Case {
    pub name: String,
    pub model: TestModel,
    pub script: Script,
    pub tolerance: f32,
    /// If given, it replaces the tolerance where packed dot products are used.
    pub packed_tolerance: Option<f32>,
    /// If given, it replaces the device's limit on a binding, so that small buffers are split too.
    pub binding_bytes: Option<u64>,
}

/// The tolerance for sums in f32 against sums in f64.
const EXACT: f32 = 2e-5;
/// A key or a value may round to the other of two neighbours in F16.
const HALVES: f32 = 2e-3;
/// Packed dot products round activations to bytes.
const BYTES: f32 = 2e-2;
const SMALL_BINDING: Option<u64> = Some(1 << 17);

/// Passes of these lengths take the mat-vec with one row and with several, and the mat-mul with less and more than a
/// tile.
const LENGTHS: [usize; 4] = [1, 3, 9, 70];

fn case(name: impl Into<String>, script: Script, write: impl FnOnce(&mut TestModel)) -> Case {
    let mut model = TestModel::new();
    write(&mut model);
    Case {
        name: name.into(),
        model: model.finish(),
        script,
        tolerance: EXACT,
        packed_tolerance: None,
        binding_bytes: None,
    }
}

fn usual(name: impl Into<String>, write: impl FnOnce(&mut TestModel)) -> Case {
    case(name, Script::new().passes(&LENGTHS), write)
}

impl Case {
    /// For a case whose activations packed dot products would round, so many times on their way.
    fn rounding(self, times: f32) -> Self {
        Self { packed_tolerance: Some(BYTES * times), ..self }
    }
}

pub fn all(random_plans: u64) -> Vec<Case> {
    let random = (0..random_plans).map(|seed| {
        let script = Script::new().passes(&[1]).run(&[0; 11], |row| row % 2 == 0).passes(&[1]);
        Case { tolerance: HALVES, ..case(format!("random plan {seed}"), script, |m| write_random_plan(m, seed)) }
    });
    let fixed =
        [tensor_types(), inputs(), products(), rows(), attention(), layers(), recurrence(), experts(), interventions()];
    fixed.into_iter().flatten().chain(random).collect()
}

fn tensor_types() -> Vec<Case> {
    let of_kind = |kind: TensorType| {
        let width = match kind.block().0 {
            1 => 104,
            32 => 35 * 32,
            _ => 768,
        };
        let embed = case(format!("embed {kind:?}"), Script::new().passes(&[40]), |m| {
            m.embed(kind, Lookup::Token, TestModel::TOKENS, width, 0.02);
        });
        let multiply = case(format!("multiply {kind:?}"), Script::new().passes(&[2, 11]), |m| {
            let x = m.exact_input(width);
            m.linear(x, kind, 72, false);
        });
        [embed, multiply]
    };
    TensorType::ALL.into_iter().flat_map(of_kind).collect()
}

fn inputs() -> Vec<Case> {
    // The passes grow, and so must the buffer for their vectors.
    let mixed = Script::with(Setting { vector_size: Some(264), ..USUAL }).passes(&[1, 3, 70, 2]);
    let vectors = case("vectors among tokens", mixed, |m| {
        let x = m.input(264, 1.0);
        m.change(x, Op::InsertVectors { target: x });
    });
    let wide = Script::with(Setting { vector_size: Some(136), ..USUAL }).passes(&[1, 70, 2]);
    let patches = case("further parts of patches, clamped and rotated by their places", wide, |m| {
        let (x, rope) = (m.input(48, 1.0), m.rope(24, 16, Halves));
        m.change(x, Op::InsertVectors { target: x });
        let input = m.make(48, |out| Op::ReadVectors { first: 88, out });
        let clamped = m.make(48, |out| Op::Clamp { input, range: [-0.3, 0.2], out });
        m.add(x, clamped);
        m.change(x, Op::Rope { target: x, rope });
    });
    let first_columns = [F16, Q4_0, Q4_K].map(|kind| {
        usual(format!("embed the first columns of {kind:?}"), |m| {
            let table = m.matrix(kind, TestModel::TOKENS, 768, 0.02);
            m.make(256, |out| Op::Embed { table, by: Lookup::Token, out });
        })
    });
    [vectors, patches].into_iter().chain(first_columns).collect()
}

fn products() -> Vec<Case> {
    let four = usual("four products of four types, with biases", |m| {
        let x = m.exact_input(256);
        let kinds = [(Q4_K, 72), (Q6_K, 8), (Q5_0, 72), (Q8_0, 72)];
        let [a, b, c, d] = kinds.map(|(kind, rows)| m.linear(x, kind, rows, true));
        m.activate(a, Identity, Some(c));
        let b = m.make(72, |out| Op::Slice { input: b, first: 0, run: 8, stride: 0, out });
        m.add(a, b);
        m.add(a, d);
    });
    let feed_forward = |m: &mut TestModel, [gate, up, down]: [TensorType; 3], width: usize, inner: usize| {
        let x = m.input(width, 1.0);
        let normed = m.norm(x, width, false, true);
        let (gate, up) = (m.linear(normed, gate, inner, true), m.linear(normed, up, inner, false));
        m.activate(gate, Silu, Some(up));
        let branch = m.linear(gate, down, width, true);
        m.add(x, branch);
    };
    let gate = |m: &mut TestModel, width: usize| {
        let x = m.exact_input(width);
        let (gate, up) = (m.linear(x, Q4_0, 104, true), m.linear(x, Q5_1, 104, false));
        m.activate(gate, Silu, Some(up));
    };
    let sparse = || Script::new().run(&[0; 20], |row| row % 3 == 1).run(&[0; 3], |_| false).passes(&[1]);
    let large_vocabulary = Script::with(Setting { tokens: (1 << 18) + 19, ..USUAL });
    vec![
        four,
        usual("a gated network", |m| feed_forward(m, [F16, BF16, F32], 40, 88)),
        case("a gate of quantised weights", Script::new().passes(&[70]), |m| gate(m, 96)),
        case("a gate of more columns than are staged at once", Script::new().passes(&[2]), |m| gate(m, 131 * 32)),
        usual("a product of activations that may be rounded", |m| {
            let x = m.input(65 * 32, 1e5);
            let normed = m.norm(x, 65 * 32, false, false);
            m.linear(normed, Q4_0, 40, false);
        })
        .rounding(1.0),
        Case {
            binding_bytes: SMALL_BINDING,
            ..case("a network in pieces", Script::new().passes(&[2, 9]), |m| feed_forward(m, [F32, F16, F32], 136, 264))
        },
        case(
            "squares of the inputs",
            Script::new().passes(&[2]).collecting_squares(|script| script.passes(&LENGTHS)),
            |m| {
                feed_forward(m, [F16, BF16, F32], 40, 88);
            },
        ),
        case(
            "squares of the inputs of the outputs alone",
            Script::new().collecting_squares(|script| script.run(&[0; 9], |row| row > 5)),
            |m| {
                let x = m.input(40, 1.0);
                let y = m.linear(x, F16, 40, false);
                m.change(y, Op::KeepOutputs { targets: vec![y] });
                m.linear(y, F16, 40, false);
            },
        ),
        usual("a product that is activated, beyond the range of F16", |m| {
            let x = m.input(40, 1e6);
            let y = m.linear(x, F16, 24, true);
            m.activate(y, Gelu, None);
        }),
        case("some outputs", sparse(), |m| _ = m.input(264, 1.0)),
        usual("logits with a bias, a scale and a cap", |m| {
            m.exact_input(64);
            m.project(Q8_0, 101, true, 1.5, Some(3.0));
        }),
        case("a vocabulary in pieces", large_vocabulary.passes(&[2]), |m| {
            m.embed(F16, Lookup::Token, (1 << 18) + 19, 8, 1.0);
            let (input, weight) = (m.plan.hidden, Weight(0));
            let (size, bias, cap) = ((1 << 18) + 19, None, None);
            m.plan.projection = Some(Projection { input, weight, bias, scale: 1.0, cap, size, classifies: false });
        }),
    ]
}

fn rows() -> Vec<Case> {
    let few = || Script::new().passes(&[5]);
    let norms = [(8, 3, false, false), (72, 2, false, true), (264, 1, true, true), (4104, 1, false, true)];
    let norms = norms.map(|(size, runs, centred, has_gain)| {
        case(format!("norm of {runs} times {size}"), few(), |m| {
            let x = m.input(size * runs, if centred { 1e5 } else { 0.2 });
            m.norm(x, size, centred, has_gain);
        })
    });
    let activations = [Sigmoid, Tanh, Relu, Silu, Gelu, ExactGelu].into_iter().flat_map(|function| {
        [0.05, 3.0, 1e5].map(|size| {
            case(format!("{function:?} of about {size}"), few(), |m| {
                let x = m.input(264, size);
                m.activate(x, function, None);
            })
        })
    });
    let ropes = [(Adjacent, 24, 16), (Halves, 24, 16), (Halves, 128, 128)].map(|(pairing, size, rotated)| {
        let far = Script::with(Setting { first_position: 1 << 30, ..USUAL });
        case(format!("rope of {rotated} in {size}, {pairing:?}"), far.run(&[0; 7], |row| row > 2), |m| {
            let (target, rope) = (m.input(5 * size, 1.0), m.rope(size, rotated, pairing));
            m.change(target, Op::KeepOutputs { targets: vec![target] });
            m.change(target, Op::Rope { target, rope });
        })
    });
    let others = [
        case("positions, parts and a scale", few(), |m| {
            let [x, y] = [Lookup::Position, Lookup::TokenType].map(|by| m.embed(F32, by, TestModel::TOKENS, 264, 1.0));
            m.change(y, Op::Scale { target: y, factor: -2.5 });
            m.add(x, y);
        }),
        case("a concatenation", few(), |m| {
            let parts = [m.input(264, 1.0), m.input(264, 2.0)];
            m.make(2 * 264, |out| Op::Concat { parts, out });
        }),
        case("a shuffle", few(), |m| {
            let input = m.input(12, 1.0);
            m.make(32, |out| Op::Shuffle { input, pattern: vec![2, 0, 0, 1, 2, 2, 1, 0], stride: 3, out });
        }),
        case("a slice", few(), |m| {
            let input = m.input(12 * 56, 1.0);
            m.make(12 * 24, |out| Op::Slice { input, first: 16, run: 24, stride: 56, out });
        }),
    ];
    norms.into_iter().chain(activations).chain(ropes).chain(others).collect()
}

fn attention() -> Vec<Case> {
    let layer = |m: &mut TestModel, [heads, key_heads, size]: [usize; 3], rope: Option<(usize, Pairing)>| {
        let inputs = [heads, key_heads, key_heads].map(|count| m.input(count * size, 1.0));
        let rope = rope.map(|(rotated, pairing)| m.rope(size, rotated, pairing));
        m.attend(inputs, size, rope, Some(&[]));
    };
    // A prompt, growth of the cache, several parts, runs of several lengths, and a step of all sequences.
    let long = |script: Script| {
        let script = script.passes(&[1, 19]).restore(520).run(&[0; 18], |row| row % 5 != 0).fork();
        script.run(&[1, 1, 1, 2, 0, 0, 1], |_| true).run(&[3, 4, 5, 6, 7], |_| true).passes(&[1])
    };
    let short = || Script::new().restore(130).passes(&[1, 3]);
    let edits = Script::new().passes(&[20]).fork().shift(1, 1000, false).shift(1, -7, true).shift(1, -7, true);
    let edits = edits.shift(0, 3, true).run(&[0, 1], |_| true).save(1).shift(1, 2, true).save(1);
    let pairs = |window| {
        Script::with(Setting { bidirectional: true, window, ..USUAL }).run(&[[0; 70], [1; 70]].concat()[..75], |_| true)
    };
    let in_parts = Script::with(Setting { bidirectional: true, part_work: Some(2_500_000), ..USUAL });
    let cases = [
        case("attention in groups of 3", long(Script::new()), |m| layer(m, [6, 2, 24], Some((16, Halves)))),
        case("attention in a window", long(Script::with(Setting { window: 150, ..USUAL })), |m| {
            m.plan.window = Some(150);
            layer(m, [9, 1, 8], Some((8, Adjacent)));
        }),
        case("attention in more parts than are merged at once", Script::new().restore(2000).passes(&[1]), |m| {
            layer(m, [4, 2, 8], None)
        }),
        case("attention with heads of 80", short(), |m| layer(m, [2, 2, 80], None)),
        case("attention with heads of 512", short(), |m| layer(m, [5, 1, 512], Some((128, Halves)))),
        case("attention with a cap and sinks", short(), |m| {
            m.scores = Scores { cap: Some(2.0), sinks: Some(m.vector(6, 2.0..6.0)), ..m.scores };
            layer(m, [6, 2, 24], None);
        }),
        case("bidirectional attention with a relative bias", pairs(usize::MAX), |m| {
            m.scores.relative_bias = Some(m.vector(2 * Scores::BUCKETS, -2.0..2.0));
            layer(m, [2, 2, 80], None);
        }),
        case("an encoder's pass in parts", in_parts.passes(&[301, 70]), |m| {
            let (inputs, rope) = ([96, 48, 48].map(|width| m.input(width, 1.0)), m.rope(24, 16, Halves));
            let attended = m.attend(inputs, 24, Some(rope), None);
            let out = m.linear(attended, F32, 40, true);
            m.change(out, Op::KeepOutputs { targets: vec![out] });
        }),
        case("bidirectional attention in a window", pairs(9), |m| {
            m.plan.window = Some(9);
            layer(m, [2, 2, 16], None);
        }),
        Case {
            binding_bytes: SMALL_BINDING,
            ..case("a cache in shards, shifted and saved", edits, |m| layer(m, [3, 3, 16], Some((8, Adjacent))))
        },
    ];
    cases.into_iter().map(|case| Case { tolerance: HALVES, ..case }).collect()
}

/// Whole layers, in which ops are fused as they are in each family.
fn layers() -> Vec<Case> {
    let script = || Script::new().restore(200).passes(&[1]).run(&[0; 10], |row| row > 6);
    let llama = case("a llama layer", script(), |m| {
        let x = m.input(256, 1.0);
        let normed = m.norm(x, 256, false, true);
        let inputs = [(Q4_K, 256), (Q5_0, 64), (Q6_K, 64)].map(|(kind, rows)| m.linear(normed, kind, rows, false));
        let rope = m.rope(64, 64, Adjacent);
        let attended = m.attend(inputs, 64, Some(rope), Some(&[x]));
        let branch = m.linear(attended, Q4_K, 256, false);
        m.add(x, branch);
        let normed = m.norm(x, 256, false, true);
        let [gate, up] = [Q4_K, Q3_K].map(|kind| m.linear(normed, kind, 256, false));
        m.activate(gate, Silu, Some(up));
        let branch = m.linear(gate, Q4_K, 256, false);
        m.add(x, branch);
    });
    let gemma = case("a layer with norms of heads and of branches", script(), |m| {
        let [x, per_layer] = [72, 48].map(|width| m.input(width, 1.0));
        let normed = m.norm(x, 72, false, true);
        let inputs = [48, 24, 24].map(|rows| m.linear(normed, F16, rows, false));
        let (inputs, rope) = (inputs.map(|input| m.norm(input, 24, false, true)), m.rope(24, 24, Halves));
        let attended = m.attend(inputs, 24, Some(rope), Some(&[x, per_layer]));
        let join = |m: &mut TestModel, input| {
            let branch = m.linear(input, F16, 72, false);
            let branch = m.norm(branch, 72, false, true);
            m.add(x, branch);
        };
        join(m, attended);
        let (gate, own) = (m.linear(x, F16, 16, false), m.slice(per_layer, 16, 16));
        m.activate(gate, Gelu, Some(own));
        join(m, gate);
        m.change(x, Op::Scale { target: x, factor: 0.7 });
    });
    let bert = case("a layer with layer norms and one matrix for queries, keys and values", script(), |m| {
        let x = m.input(72, 1.0);
        let x = m.norm(x, 72, true, true);
        let all = m.linear(x, F16, 3 * 48, true);
        let inputs = [0, 48, 96].map(|first| m.slice(all, first, 48));
        let attended = m.attend(inputs, 24, None, Some(&[x]));
        let branch = m.linear(attended, F16, 72, true);
        m.add(x, branch);
    });
    // Four inputs are rounded. The first reaches the scores through queries and keys, and those are scaled up twofold.
    [llama.rounding(3.0 + 2.0 * SQRT_2), gemma, bert]
        .into_iter()
        .map(|case| Case { tolerance: HALVES, ..case })
        .collect()
}

fn recurrence() -> Vec<Case> {
    let script = || {
        let script = Script::new().passes(&[1, 6]).fork().run(&[1, 0, 0, 1, 2, 0], |row| row != 3).save(1);
        script.restore(0).passes(&[2]).save(0)
    };
    // With one key head, a first entry's whole row would be a multiple of one dot product, which can be nearly zero.
    let delta_rule = |m: &mut TestModel, [key_heads, value_heads, head_size]: [usize; 3]| {
        let x = m.input((2 * key_heads + value_heads) * head_size, 1.0);
        let input = m.convolve(x, 4);
        m.activate(input, Silu, None);
        let [beta, decay] = [(); 2].map(|()| m.input(value_heads.next_multiple_of(4), 3.0));
        let (decay_bias, rates) = (m.vector(value_heads, -2.0..2.0), m.vector(value_heads, -2.0..0.0));
        let state = m.reserve_state(value_heads * head_size * head_size);
        m.make(value_heads * head_size, |out| {
            let epsilon = 1e-6;
            let rule = DeltaRule {
                input,
                beta,
                decay,
                decay_bias,
                rates,
                key_heads,
                value_heads,
                is_grouped: key_heads == 2,
                head_size,
                epsilon,
                state,
                out,
            };
            Op::DeltaRule(rule)
        });
    };
    vec![
        case("convolutions", script(), |m| {
            let x = m.input(264, 1.0);
            let y = m.convolve(x, 2);
            m.convolve(y, 5);
        }),
        case("the delta rule", script(), |m| delta_rule(m, [3, 6, 40])),
        case("the delta rule with grouped heads", script(), |m| delta_rule(m, [2, 4, 8])),
        case("a selective scan", script(), |m| {
            let [heads, head_size, state_size] = [3, 24, 40];
            let (input, steps) = (m.input(heads * head_size + 2 * state_size, 1.0), m.input(4, 3.0));
            let [step_bias, rates, skip] = [2.0, 0.0, 2.0].map(|most| m.vector(heads, -2.0..most));
            let state = m.reserve_state(heads * head_size * state_size);
            m.make(heads * head_size, |out| {
                Op::SelectiveScan(SelectiveScan {
                    input,
                    steps,
                    step_bias,
                    rates,
                    skip,
                    heads,
                    head_size,
                    state_size,
                    state,
                    out,
                })
            });
        }),
        Case {
            binding_bytes: SMALL_BINDING,
            ..case("the delta rule in shards", script(), |m| delta_rule(m, [5, 5, 16]))
        },
    ]
    .into_iter()
    .map(|case| Case { tolerance: 10.0 * EXACT, ..case })
    .collect()
}

fn experts() -> Vec<Case> {
    // The gate and the up projection lie in one matrix.
    let layer = |m: &mut TestModel, kind: TensorType, gating: Gating, function: Activation| {
        let (experts, width, inner) = (Experts { count: 7, used: 3 }, 96, 160);
        let (x, logits) = (m.exact_input(width), m.input(8, 2.0));
        let (bias, epsilon) =
            if gating == Gating::Sigmoid { (Some(m.vector(7, 0.0..0.5)), Some(0.1)) } else { (None, None) };
        let route = m.make(6, |out| Op::Route(Route { logits, experts, gating, bias, epsilon, scale: 1.5, out }));
        let weights = |m: &mut TestModel, rows: usize, columns: usize| {
            (m.matrix(kind, 7 * rows, columns, 0.4), Some(m.vector(7 * rows, -1.0..1.0)), rows)
        };
        let product = |m: &mut TestModel, input, (weight, bias, stride), first_row, rows| {
            let has_slots = input != x;
            m.make(3 * rows, |out| {
                Op::ExpertMatMul(ExpertProduct {
                    input,
                    has_slots,
                    route,
                    experts,
                    weight,
                    bias,
                    first_row,
                    stride,
                    rows,
                    out,
                })
            })
        };
        let (both, down) = (weights(m, 2 * inner, width), weights(m, width, inner));
        let [gate, up] = [0, inner].map(|first_row| product(m, x, both, first_row, inner));
        m.activate(gate, function, Some(up));
        let input = product(m, gate, down, 0, width);
        m.make(width, |out| Op::Mix { input, route, out });
    };
    vec![
        usual("quantised experts", |m| layer(m, Q4_0, Gating::Softmax, Silu)).rounding(1.0),
        Case {
            binding_bytes: SMALL_BINDING,
            ..case("experts in pieces", Script::new().passes(&[2, 9]), |m| {
                layer(m, F16, Gating::Sigmoid, ClampedSwiglu)
            })
        },
    ]
}

fn interventions() -> Vec<Case> {
    let script = |setting| Script::with(Setting { intervenes: true, ..setting });
    let adapted = case("adapters and steering around a gated network", script(USUAL).passes(&LENGTHS), |m| {
        let x = m.input(72, 1.0);
        let normed = m.norm(x, 72, true, true);
        let [gate, up] = [F16, F32].map(|kind| m.linear(normed, kind, 1064, true));
        m.activate(gate, Silu, Some(up));
        let branch = m.linear(gate, F16, 72, false);
        m.add(x, branch);
        m.change(x, Op::EndLayer { target: x, layer: 1 });
    });
    let passes = script(Setting { window: 70, ..USUAL }).restore(130).passes(&[1, 270]).run(&[0; 10], |row| row > 6);
    let probed = case("attention weights, with a window, a cap and sinks", passes, |m| {
        (m.plan.window, m.scores.cap, m.scores.sinks) = (Some(70), Some(3.0), Some(m.vector(6, -1.0..1.0)));
        let (inputs, rope) = ([144, 48, 48].map(|width| m.input(width, 1.0)), m.rope(24, 16, Halves));
        m.attend(inputs, 24, Some(rope), Some(&[]));
    });
    // A few weights are many times the others, by whose size errors are measured.
    vec![Case { binding_bytes: Some(1 << 21), ..adapted }, Case { tolerance: 4.0 * HALVES, ..probed }]
}
