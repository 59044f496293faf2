//! Runs one op at a time: finds its buffers and weights, and calls its kernel.

use crate::experts::{self, ExpertLayer, Gathered};
use crate::kv_store::KvStore;
use crate::matrix::{self, Finish, LowRankScratch, MAX_FUSED, Term};
use crate::ops::attention::{Attention, AttentionScratch, AttentionSizes, Scoring};
use crate::ops::recurrent::{Convolution, DeltaLayer, ScanLayer, StateBuffers};
use crate::ops::rope::Rotation;
use crate::ops::{activation, elementwise, rope};
use crate::simd::v128;
use crate::threads::{Partition, Tiles};
use crate::values::Values;
use crate::weights::Cpu;
use std::mem::take;
use std::rc::Rc;
use weft_core::backend::{Cache, Limits, PASS, Pass, PassEntry, Probe, Probes};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::{Epilogue, Op, Plan, Product, Value};

/// Everything that a session's ops read and write.
pub struct Executor {
    pub cpu: Rc<Cpu>,
    pub plan: Rc<Plan>,
    pub values: Values,
    pub cells: KvStore,
    pub states: StateBuffers,
    /// The input of the current mat-mul, as eight-bit codes.
    pub quantized: Box<[v128]>,
    /// The first entry in this pass whose keys or values F16 could not hold.
    pub overflow: Option<PassEntry>,
    /// For each RoPE of the plan, the rotations of the current block: `[entry][rotation_len]`.
    rope_tables: Vec<Box<Rotation>>,
    attention: AttentionScratch,
    gathered: Gathered,
    low_rank: LowRankScratch,
}

fn attention_sizes(plan: &Plan) -> AttentionSizes {
    let mut sizes = AttentionSizes::default();
    for op in &plan.ops {
        if let Op::Attention { queries, kv_layer, .. } = *op {
            let layer = plan.kv_layers[kv_layer];
            sizes.include(layer.heads, plan.widths[queries.0] / (layer.heads * layer.head_size), layer.head_size);
        }
    }
    sizes
}

fn attention_of<'a>(op: &Op, cpu: &'a Cpu, cells: &'a KvStore, values: &'a Values, pass: &Pass<'a>) -> Attention<'a> {
    let Op::Attention { queries, kv_layer, scores, mask, .. } = *op else { unreachable!("the op attends") };
    let (cache, layout) = cells.layouts[kv_layer];
    let (pass, cross_cells, cells) = (pass.in_cache(cache), &cells.cross_cells, &cells.pages[cache as usize]);
    let (group, queries) = (4 * values.width(queries) / (layout.heads * layout.head_size()), values.all(queries));
    let scoring = Scoring::new(scores, layout.heads * group, |weight| bytemuck::cast_slice(cpu.vector(weight)));
    Attention { pass, cross_cells, cells, layout, group, queries, scoring, mask }
}

impl Executor {
    pub fn new(cpu: Rc<Cpu>, plan: Rc<Plan>, limits: Limits, values: Values) -> Result<Self> {
        let (entries, sizes) = (values.most_rows as u64, attention_sizes(&plan));
        let scratch_of = |op: &Op| match *op {
            Op::MatMul { input, .. } => matrix::scratch_len(entries, plan.widths[input.0] as u64),
            Op::ExpertMatMul(of) => {
                matrix::scratch_len(entries.max(of.experts.used as u64), cpu.matrix(of.weight).shape.columns as u64)
            }
            _ => 0,
        };
        let of_head = plan.projection.map(|to| matrix::scratch_len(entries, plan.widths[to.input.0] as u64));
        let scratch_len = plan.ops.iter().map(scratch_of).chain(of_head).max().unwrap_or(0);
        let rope_tables = plan.ropes.iter().map(|rope| zeroed(entries * rope::rotation_len(rope) as u64, PASS));
        Ok(Self {
            values,
            cells: KvStore::new(&plan, Limits { pass_entries: entries as usize, ..limits })?,
            states: StateBuffers::new(plan.state_size, limits.states),
            quantized: zeroed(scratch_len, PASS)?,
            gathered: Gathered::new(&cpu, &plan, entries as usize)?,
            low_rank: LowRankScratch::default(),
            overflow: None,
            rope_tables: rope_tables.collect::<Result<_>>()?,
            attention: AttentionScratch::new(
                sizes,
                Limits { cells: limits.cells.max(plan.cross_cells), ..limits },
                cpu.pool.threads(),
            )?,
            cpu,
            plan,
        })
    }

    /// Prepares RoPE for a block of these entries.
    pub fn fill_rotations(&mut self, entries: &[PassEntry]) {
        for (rope, table) in self.plan.ropes.iter().zip(&mut self.rope_tables) {
            let (pool, len) = (&self.cpu.pool, rope::rotation_len(rope));
            // A sine and a cosine take as long as light work on 128 numbers.
            let partition = Partition::rows_of(128 * rope.frequencies.len());
            Tiles::new(pool, &mut table[..entries.len() * len], len, partition).run(pool, |mut tile, _| {
                for (row, entry) in tile.rows().zip(&entries[tile.rows()]) {
                    rope::fill_rotation(
                        rope,
                        entry.long_rope,
                        (entry.rotary_position.into(), entry.input.patch()),
                        rope.magnitude_at(entry.rotary_position),
                        tile.row(row),
                    );
                }
            });
        }
    }

    /// `out[entry][row] = weight[row] · input[entry] + bias[row]` for each of the products, plus what the entry's adapters add,
    /// and then the epilogue.
    pub fn multiply(
        &mut self,
        entries: &[PassEntry],
        input: Value,
        products: &[Product],
        epilogue: Epilogue,
    ) -> Result<()> {
        let (pool, terms, mut expansions) = (&self.cpu.pool, Term::all(entries, products)?, None);
        if !terms.is_empty() {
            let (input, width) = (self.values.all(input), self.values.width(input));
            expansions = Some(self.low_rank.shrink::<MAX_FUSED>(pool, &terms, input, width)?);
        }
        let linear = |nth: usize| {
            self.cpu.linear(products[nth].weight, products[nth].bias).adapted(expansions.as_ref().map(|all| &all[nth]))
        };
        let (finish, stored) = match epilogue {
            Epilogue::Store => (Finish::Store, products),
            Epilogue::Add(_) => (Finish::Add, products),
            Epilogue::Activate(function) => (Finish::Activate(function, None), products),
            Epilogue::Gate(function) => (Finish::Activate(function, Some(linear(1))), &products[..1]),
        };
        let target = |product: &Product| epilogue.target().unwrap_or(product.out);
        let mut outs: [Vec<v128>; MAX_FUSED] = Default::default();
        stored.iter().zip(&mut outs).for_each(|(product, out)| *out = take(self.values.buffer(target(product))));
        let mut pairs = stored
            .iter()
            .zip(&mut outs)
            .enumerate()
            .map(|(nth, (product, out))| (linear(nth), &mut out[self.values.range(target(product))]));
        matrix::multiply(pool, self.values.all(input), &mut self.quantized, &mut pairs, finish);
        stored.iter().zip(outs).for_each(|(product, out)| *self.values.buffer(target(product)) = out);
        Ok(())
    }

    pub fn multiply_experts(&mut self, layer: &ExpertLayer) {
        let Self { cpu, values, gathered, quantized, .. } = self;
        values.write(layer.product.out, |values, out| layer.run(cpu, values, gathered, quantized, out));
    }

    pub fn apply(&mut self, op: &Op, pass: &Pass<'_>) {
        let Self { cpu, plan, values, cells, states, .. } = self;
        let mut for_each_row = |target, work: &(dyn Fn(&Values, usize, &mut [v128]) + Sync)| {
            values.write(target, |values, out| {
                Tiles::new(&cpu.pool, out, values.width(target), Partition::rows_of(4 * values.width(target)))
                    .run(&cpu.pool, |mut tile, _| tile.rows().for_each(|row| work(values, row, tile.row(row))));
            });
        };
        match *op {
            Op::Embed { table, by, out } => {
                let table = cpu.matrix(table);
                for_each_row(out, &|_, row, out| table.read_row(pass.entries[row].row(by), out));
            }
            Op::InsertVectors { target } => values.write(target, |values, out| {
                for (entry, row) in pass.entries.iter().zip(out.chunks_exact_mut(values.width(target))) {
                    if let Some(vector) = entry.input.vector() {
                        let row = bytemuck::cast_slice_mut::<_, f32>(row);
                        row.copy_from_slice(&vector[..row.len()]);
                    }
                }
            }),
            Op::ReadVectors { first, out } => for_each_row(out, &|_, row, out| {
                let out = bytemuck::cast_slice_mut::<_, f32>(out);
                match pass.entries[row].input.vector().and_then(|vector| vector.get(first..first + out.len())) {
                    Some(columns) => out.copy_from_slice(columns),
                    None => out.fill(0.0),
                }
            }),
            Op::Clamp { input, range, out } => {
                for_each_row(out, &|values, row, out| elementwise::clamp(values.row(input, row), range, out));
            }
            Op::Norm { input, norm, out } => {
                let [gain, bias] = [norm.gain, norm.bias].map(|weight| weight.map(|weight| cpu.vector(weight)));
                for_each_row(out, &|values, row, out| {
                    elementwise::norm(&norm, values.row(input, row), gain, bias, out)
                });
            }
            Op::MatMul { .. } | Op::ExpertMatMul(_) => unreachable!("mat-muls are fused ops of their own"),
            Op::Route(ref route) => {
                let bias = route.bias.map(|bias| bytemuck::cast_slice(cpu.vector(bias)));
                for_each_row(route.out, &|values, row, out| {
                    experts::route(route, values.row(route.logits, row), bias, out)
                });
            }
            Op::Mix { input, route, out } => {
                for_each_row(out, &|values, row, out| {
                    experts::mix(values.row(input, row), values.row(route, row), out)
                });
            }
            Op::Shuffle { input, ref pattern, stride, out } => for_each_row(out, &|values, row, out| {
                let sources = bytemuck::cast_slice::<_, f32>(values.row(input, row)).chunks_exact(stride);
                for (out, from) in bytemuck::cast_slice_mut::<_, f32>(out).chunks_exact_mut(pattern.len()).zip(sources)
                {
                    out.iter_mut().zip(pattern).for_each(|(out, &column)| *out = from[column]);
                }
            }),
            Op::Slice { input, first, run, stride, out } => for_each_row(out, &|values, row, out| {
                let sources = values.row(input, row)[first / 4..].chunks(stride / 4);
                out.chunks_exact_mut(run / 4)
                    .zip(sources)
                    .for_each(|(out, from)| out.copy_from_slice(&from[..run / 4]));
            }),
            Op::Concat { parts, out } => for_each_row(out, &|values, row, out| {
                let halves = out.chunks_exact_mut(out.len() / 2);
                halves.zip(parts).for_each(|(out, part)| out.copy_from_slice(values.row(part, row)));
            }),
            Op::Rope { target, rope } => {
                let (table, rope) = (&self.rope_tables[rope], &plan.ropes[rope]);
                let len = rope::rotation_len(rope);
                for_each_row(target, &|_, row, heads| rope::rotate(rope, &table[row * len..][..len], heads));
            }
            Op::Store { keys, values: new_values, kv_layer } => {
                let overflow = cells.store(&cpu.pool, pass, kv_layer, [values.all(keys), values.all(new_values)]);
                self.overflow = self.overflow.take().or_else(|| overflow.cloned());
            }
            Op::Attention { out, .. } => values.write(out, |values, out| {
                attention_of(op, cpu, cells, values, pass).run(&cpu.pool, cpu.processor, &mut self.attention, out);
            }),
            Op::Convolve { input, kernel, bias, state, out, .. } => values.write(out, |values, out| {
                let (kernel, bias) = (cpu.vector(kernel), bias.map(|bias| cpu.vector(bias)));
                let convolution = Convolution { kernel, bias, inputs: values.all(input), state };
                convolution.run(&cpu.pool, pass.entries, states, out);
            }),
            Op::DeltaRule(ref rule) => values.write(rule.out, |values, out| {
                let [decay_bias, rates] = [rule.decay_bias, rule.rates].map(|x| bytemuck::cast_slice(cpu.vector(x)));
                DeltaLayer { rule, values, decay_bias, rates }.run(&cpu.pool, pass.entries, states, out);
            }),
            Op::SelectiveScan(ref scan) => values.write(scan.out, |values, out| {
                let [step_bias, rates, skip] =
                    [scan.step_bias, scan.rates, scan.skip].map(|x| bytemuck::cast_slice(cpu.vector(x)));
                ScanLayer { scan, values, step_bias, rates, skip }.run(&cpu.pool, pass.entries, states, out);
            }),
            Op::Activate { target, function, factor } => for_each_row(target, &|values, row, x| {
                activation::apply(function, x, factor.map(|factor| values.row(factor, row)));
            }),
            Op::Add { target, addend } => {
                for_each_row(target, &|values, row, sum| elementwise::add(sum, values.row(addend, row)));
            }
            Op::Scale { target, factor } => for_each_row(target, &|_, _, x| elementwise::scale(x, factor)),
            Op::EndLayer { target, layer } => values.write(target, |values, out| {
                for (entry, row) in pass.entries.iter().zip(out.chunks_exact_mut(values.width(target))) {
                    if let Some(vector) = entry.interventions.as_ref().and_then(|all| all.steering_after(layer)) {
                        elementwise::add_scaled(bytemuck::cast_slice_mut(row), vector, 1.0);
                    }
                }
            }),
            Op::KeepOutputs { .. } => unreachable!("it lies between two stages"),
        }
    }

    /// Reads a probe of the block's entry `row`, just after the op that has its point.
    pub fn probe(&self, op: &Op, pass: &Pass<'_>, row: usize, probe: Probe, probes: &mut Probes<'_>) -> Result<()> {
        if let Op::EndLayer { target, .. } = *op {
            return probes.put(probe, bytemuck::cast_slice(self.values.row(target, row)));
        }
        let weights = attention_of(op, &self.cpu, &self.cells, &self.values, pass).weights(&self.cpu.pool, row)?;
        probes.put(probe, &weights)
    }

    pub fn shift_cell(&mut self, cache: Cache, source: u32, target: u32, delta: i32, long_rope: bool) {
        let Self { plan, cells, rope_tables, .. } = self;
        for (rope, table) in plan.ropes.iter().zip(&mut *rope_tables) {
            rope::fill_rotation(rope, long_rope, (delta.into(), None), 1.0, table);
        }
        for (index, layer) in plan.kv_layers.iter().enumerate() {
            let (its_cache, layout) = cells.layouts[index];
            if its_cache != cache {
                continue;
            }
            // Only keys are rotated. Values are copied, unless they stay in the same cell.
            let heads = layout.all().take(layer.heads * if source == target { 1 } else { 2 });
            for (index, head) in heads.enumerate() {
                cells.carry(cache, head, source, target, |floats| {
                    if let Some(rope) = layer.rope.filter(|_| index < layer.heads) {
                        let (rotation, rope) = (&rope_tables[rope], &plan.ropes[rope]);
                        rope::rotate(rope, &rotation[..rope::rotation_len(rope)], floats);
                    }
                });
            }
        }
    }
}
