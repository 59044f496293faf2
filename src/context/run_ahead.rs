//! Several steps of generation with one read from the device. Each sampled token stays there, and the next step takes it
//! from there, so that step is encoded while the one before runs.

use super::decode::Context;
use super::outputs::Asker;
use crate::batch::{Batch, Sink};
use crate::sampling::Offload;
use weft_core::backend::{Backend, PassEntry, Session};
use weft_core::error::{Result, ensure};

impl<B: Backend> Context<B> {
    /// The most steps that [`Self::decode_ahead`] can take for these sequences, each with the top tokens that it asks for.
    /// The session must reduce on its device.
    pub fn steps_ahead(&self, sequences: &[(usize, u32)]) -> usize {
        let chain_of = |&(sequence, top): &(usize, u32)| Some((self.outputs.answerer.chains[sequence].as_ref()?, top));
        let is_possible =
            sequences.len() <= self.pass_size.usual && sequences.iter().all(|sequence| chain_of(sequence).is_some());
        if is_possible {
            Offload::steps_ahead(sequences.iter().filter_map(chain_of), self.kv_cache.capacity())
        } else {
            0
        }
    }

    /// Like [`Self::decode`], for a batch that has `steps` entries of one sequence after the other, all of which sample.
    /// Each but a sequence's first takes the token that was sampled before it, which is written into the batch.
    pub async fn decode_ahead(&mut self, batch: &mut Batch, steps: usize, sink: &mut dyn Sink) -> Result<()> {
        let Self { session, kv_cache, pass_size, outputs, placed, pass_outputs, .. } = self;
        let appended = kv_cache.append(batch, session, placed).await?;
        for entry in placed.iter().step_by(steps) {
            outputs.answerer.stats.tokens +=
                appended.kv_cache.refresh_before(entry, [placed, &[]], session, *pass_size).await?;
        }
        appended.kv_cache.prepare_windows(placed, [&[]; 2], session).await?;
        pass_outputs.clear();
        pass_outputs.extend(0..(batch.len() / steps) as u32);
        outputs.offload.clear();
        // For each entry, the word of the results that has its token. For each step, where its reductions start.
        let (mut words, mut starts, mut entries) = (vec![0; batch.len()], vec![0], Vec::new());
        for step in 0..steps {
            entries.clear();
            for (output, index) in (0..).zip((step..batch.len()).step_by(steps)) {
                let (asker, unread) =
                    (Asker { index, entry: batch.entry(index), placed: &placed[index] }, &words[index - step..index]);
                let fits = outputs.add_to_offload(output, asker, appended.kv_cache, unread)?;
                ensure!(fits, Internal, "the samplers of {steps} steps do not fit the device");
                entries.push(PassEntry { unread_token: unread.last().copied(), ..placed[index].clone() });
                words[index] = outputs.offload.reductions().all[outputs.offload.len() - 1].token_word();
            }
            session.run(&appended.kv_cache.pass(&entries, pass_outputs)).await?;
            session.reduce(outputs.offload.reductions(), starts[step]).await?;
            starts.push(outputs.offload.len());
        }
        let results = session.read_reduced(outputs.offload.reductions()).await?;
        outputs.answerer.stats.tokens += batch.len() as u64;
        appended.commit();

        for first in (0..batch.len()).step_by(steps) {
            let tokens = words[first..first + steps - 1].iter().map(|&word| results[word as usize]);
            (first + 1..).zip(tokens.clone()).for_each(|(index, token)| batch.set_token(index, token));
            kv_cache.replace_last_tokens(placed[first].sequence, tokens);
        }
        for (step, &[start, end]) in starts.array_windows().enumerate() {
            for (output, row) in outputs.offload.rows(start..end, results) {
                let index = output as usize * steps + step;
                let asker = Asker { index, entry: batch.entry(index), placed: &placed[index] };
                outputs.answerer.answer(asker, row, kv_cache, sink).inspect_err(|_| kv_cache.retract(batch))?;
            }
        }
        placed.clear();
        self.decodes += 1;
        Ok(())
    }
}
