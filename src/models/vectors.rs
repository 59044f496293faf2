//! Between tokens and the vectors that can stand in for them.
//!
//! Embeddings are read by running the start of the model's own plan. So they have, on either back end, the very bits
//! that a decode of those tokens would have used.

use super::model::Model;
use std::rc::Rc;
use weft_core::backend::{Allocations, Backend, Limits, Pass, PassEntry, Session};
use weft_core::error::{Result, bail, ensure};
use weft_core::heap::zeroed;
use weft_core::pause::pause;
use weft_core::plan::{Lookup, Op, Plan, Value};
use weft_core::{Input, Vector};
use xxhash_rust::xxh3::xxh3_64;

/// A pass reads about this many numbers.
const PASS_NUMBERS: usize = 1 << 18;
/// The index tells embeddings apart by so many of their first numbers, and the rest is compared only where those agree.
const KEY_COLUMNS: usize = 32;
/// The fewest columns that [`Op::Embed`] can take from a wider table.
const LEAST_COLUMNS: usize = 256;

impl<B: Backend> Model<B> {
    /// Gives `take` the index and the embedding of each token, which is what [`Op::InsertVectors`] would overwrite.
    pub async fn token_embeddings(&self, tokens: &[u32], take: impl FnMut(usize, &[f32])) -> Result<()> {
        self.traits().require_weights()?;
        let last = self.plan.vocab_size as u32 - 1;
        for (index, token) in tokens.iter().enumerate() {
            ensure!(*token <= last, InvalidArgument, "tokens[{index}] is {token}, but tokens run from 0 to {last}");
        }
        self.run_on_tokens(embedding_plan(&self.plan), tokens.iter().copied(), take).await
    }

    /// The plan of the logit lens. The model must predict tokens.
    pub fn lens_plan(&self) -> Plan {
        lens_plan(&self.plan).expect("a decoder has layers and an output head")
    }

    /// Gemma 4 looks each token up in a second table. A vector that is exactly a token's embedding gets that token's
    /// row, as in `transformers`. Any other keeps row 0, the padding's, as the patches of a picture do. The
    /// embedding of several tokens is refused, since nothing says which row is meant.
    pub async fn find_table_rows(&self, vectors: impl Iterator<Item = &mut Vector>) -> Result<()> {
        if !has_second_table(&self.plan) {
            return Ok(());
        }
        // Each vector with its key, and with its token once that is found.
        let mut open = Vec::from_iter(vectors.map(|vector| (key_of(vector.numbers()), vector, None)));
        if open.is_empty() {
            return Ok(());
        }
        open.sort_unstable_by_key(|&(key, ..)| key);
        let (index, mut candidates) = (self.embedding_index().await?, Vec::<[u32; 2]>::new());
        for same in open.chunk_by(|a, b| a.0 == b.0) {
            let (key, rest) = (same[0].0, &index[index.partition_point(|entry| entry[0] < same[0].0)..]);
            candidates.extend(rest.iter().take_while(|entry| entry[0] == key));
        }
        let mut twins = None;
        let compare = |nth: usize, embedding: &[f32]| {
            let [key, token] = candidates[nth];
            let first = open.partition_point(|entry| entry.0 < key);
            for (_, vector, found) in open[first..].iter_mut().take_while(|entry| entry.0 == key) {
                if twins.is_none() && vector.numbers() == embedding {
                    twins = found.replace(token).map(|earlier| (earlier, token));
                    vector.table_row = token;
                }
            }
        };
        self.run_on_tokens(embedding_plan(&self.plan), candidates.iter().map(|&[_, token]| token), compare).await?;
        if let Some((one, other)) = twins {
            bail!(
                InvalidBatch,
                "a vector is the embedding of both token {one} and token {other}, which this model tells apart in \
                 each layer; add the token itself"
            );
        }
        Ok(())
    }

    /// Pairs of a key and a token, in ascending order.
    async fn embedding_index(&self) -> Result<&[[u32; 2]]> {
        if let Some(index) = self.embedding_index.get() {
            return Ok(index);
        }
        let mut index = zeroed(self.plan.vocab_size as u64, "the index of the token embeddings")?;
        let note = |token: usize, start: &[f32]| index[token] = [key_of(start), token as u32];
        self.run_on_tokens(key_plan(&self.plan), 0..self.plan.vocab_size as u32, note).await?;
        index.sort_unstable();
        Ok(self.embedding_index.get_or_init(|| index))
    }

    /// Runs a plan that has no KV cache, and gives `take` each token's index and its row of the result.
    async fn run_on_tokens(
        &self,
        plan: Plan,
        mut tokens: impl ExactSizeIterator<Item = u32>,
        mut take: impl FnMut(usize, &[f32]),
    ) -> Result<()> {
        let (result, pass_entries) = (plan.hidden, (PASS_NUMBERS / plan.widths[0]).clamp(1, 1024).min(tokens.len()));
        if pass_entries == 0 {
            return Ok(());
        }
        let limits = Limits::without_memory(pass_entries);
        let mut session = self.backend.clone().open(Rc::new(plan), limits, &mut Allocations::default())?;
        let (outputs, sequences) = (Vec::from_iter(0..pass_entries as u32), [vec![0]]);
        for first in (0..tokens.len()).step_by(pass_entries) {
            let entry = |token| PassEntry { input: Input::Token(token), visible: 1, ..PassEntry::default() };
            let entries = Vec::from_iter(tokens.by_ref().take(pass_entries).map(entry));
            session.run(&Pass::new(&entries, &outputs[..entries.len()], &sequences)).await?;
            for output in 0..entries.len() {
                take(first + output, session.read_value(result, output).await?);
            }
            pause().await;
        }
        Ok(())
    }
}

/// The plans that this file may run for a model, besides the model's own.
pub(super) fn side_plans(plan: &Plan) -> impl Iterator<Item = Plan> {
    [embedding_plan(plan)].into_iter().chain(has_second_table(plan).then(|| key_plan(plan))).chain(lens_plan(plan))
}

fn has_second_table(plan: &Plan) -> bool {
    plan.ops.iter().filter(|op| matches!(op, Op::Embed { by: Lookup::Token, .. })).count() > 1
}

/// The operations before vectors are inserted. They make the plan's first value, and no other.
fn embedding_plan(plan: &Plan) -> Plan {
    let before = plan.ops.iter().take_while(|op| !matches!(op, Op::InsertVectors { .. })).cloned();
    let ops = before.chain([Op::KeepOutputs { targets: vec![Value(0)] }]).collect();
    Plan { ops, widths: vec![plan.widths[0]], hidden: Value(0), vocab_size: plan.vocab_size, ..Plan::default() }
}

/// The operations after the last layer, on vectors that stand for its result.
fn lens_plan(plan: &Plan) -> Option<Plan> {
    let (projection, last) = (plan.projection?, plan.ops.iter().rposition(|op| op.point().is_some())?);
    let (&Op::Embed { table, by, .. }, Some(target), false) =
        (&plan.ops[0], plan.ops[last].result(), projection.classifies)
    else {
        return None;
    };
    let start =
        [Op::Embed { table, by, out: target }, Op::InsertVectors { target }, Op::KeepOutputs { targets: vec![target] }];
    let (ops, Plan { widths, hidden, vocab_size, .. }) = ([&start, &plan.ops[last + 1..]].concat(), plan.clone());
    Some(Plan { ops, widths, hidden, vocab_size, projection: Some(projection), ..Plan::default() })
}

/// Like [`embedding_plan`], for only the columns that a key is made of.
fn key_plan(plan: &Plan) -> Plan {
    let (mut plan, input, out) = (embedding_plan(plan), Value(0), Value(1));
    let stride = plan.widths[0].min(LEAST_COLUMNS);
    let run = stride.min(KEY_COLUMNS);
    plan.ops.push(Op::Slice { input, first: 0, run, stride, out });
    Plan { widths: vec![stride, run], hidden: out, ..plan }
}

fn key_of(numbers: &[f32]) -> u32 {
    // Adding zero turns -0 into 0. They are equal, and JSON does not keep them apart.
    let start: [f32; KEY_COLUMNS] = std::array::from_fn(|column| numbers.get(column).map_or(0.0, |x| x + 0.0));
    xxh3_64(bytemuck::bytes_of(&start)) as u32
}
