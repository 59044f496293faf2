//! Measures how long steps take on this back end and machine. The sizes of prompt chunks and of drafts follow from
//! that.

/// How long a step may spend on prompts while other slots are generating. Each of their tokens waits that long.
const SHARED_STEP_MS: f64 = 100.0;
/// How long a step of nothing but prompts may take. A new request waits that long to start.
const PROMPT_STEP_MS: f64 = 500.0;
/// The weight of the latest step in each moving average, once that has seen enough steps.
const LEARNING_RATE: f64 = 0.125;

/// What a draft adds to a step, in units of the time that a token takes without one.
#[derive(Clone, Copy, Default)]
pub struct DraftCost {
    pub per_token: f64,
    /// Whether a wrong guess makes the step's good tokens be decoded again, as in a model that cannot rewind.
    pub repeats_on_miss: bool,
}

impl DraftCost {
    /// The expected cost of checking guess number `count`, given the chances that all before it are right, and that it then is.
    pub fn of_guess(self, count: usize, all_right: f64, acceptance: f64) -> f64 {
        let repeats = if self.repeats_on_miss { all_right * (1.0 - acceptance) * count as f64 } else { 0.0 };
        self.per_token * (1.0 + repeats)
    }
}

#[derive(Clone, Copy, Default)]
struct Average {
    value: f64,
    samples: f64,
}

impl Average {
    fn add(&mut self, sample: f64) {
        self.samples += 1.0;
        self.value += LEARNING_RATE.max(self.samples.recip()) * (sample - self.value);
    }

    fn get(self) -> Option<f64> {
        (self.samples > 0.0).then_some(self.value)
    }
}

pub struct CostModel {
    /// The time of a step with one entry.
    single_entry_ms: Average,
    /// What each further output adds to a step, as a fraction of `single_entry_ms`.
    extra_output_cost: Average,
    /// The time for each token of a prompt.
    prompt_token_ms: Average,
}

impl Default for CostModel {
    /// Until it has measured a step, it assumes the costs of a CPU.
    fn default() -> Self {
        let (single_entry_ms, prompt_token_ms) = Default::default();
        Self { single_entry_ms, extra_output_cost: Average { value: 0.4, samples: 1.0 }, prompt_token_ms }
    }
}

impl CostModel {
    pub fn record(&mut self, entries: usize, outputs: usize, ms: f64) {
        // The cost stays below 1, so that a sure guess is still drafted and a wrong estimate gets corrected.
        let bounded = |cost: f64| cost.clamp(0.05, 0.8);
        let single_entry_ms = self.single_entry_ms.get().filter(|&ms| ms > 0.0);
        if entries > outputs && entries > 1 {
            // A short step is mostly overhead, and says little about the cost of a token.
            if entries >= 8 {
                let each = ms / entries as f64;
                self.prompt_token_ms.add(each);
                // An output costs little more than a prompt's token. So an estimate that has stopped all drafts comes down.
                let cost = single_entry_ms.map(|single_entry_ms| bounded(1.5 * each / single_entry_ms));
                if let Some(cost) = cost.filter(|&cost| cost < self.extra_output_cost.value) {
                    self.extra_output_cost.add(cost);
                }
            }
        } else if let Some(single_entry_ms) = single_entry_ms.filter(|_| entries > 1) {
            self.extra_output_cost.add(bounded((ms / single_entry_ms - 1.0) / (entries - 1) as f64));
        } else {
            self.single_entry_ms.add(ms / self.relative_time(entries));
        }
    }

    /// How many prompt tokens go into the next step. It is a power of two.
    pub fn prefill_budget(&self, others_generate: bool) -> usize {
        let (ms, least) = if others_generate { (SHARED_STEP_MS, 8) } else { (PROMPT_STEP_MS, 128) };
        let affordable = self.prompt_token_ms.get().map_or(least, |each| (ms / each) as usize);
        1 << affordable.clamp(least, 512).ilog2()
    }

    /// The time that one more output adds to a step in which `generating` slots each get a token, divided by that
    /// step's time per token.
    pub fn output_cost(&self, generating: usize) -> f64 {
        self.extra_output_cost.value * generating as f64 / self.relative_time(generating)
    }

    /// The time per token of such a step, once one has been measured.
    pub fn token_ms(&self, generating: usize) -> Option<f64> {
        self.single_entry_ms.get().map(|ms| ms * self.relative_time(generating) / generating as f64)
    }

    /// The time of a step with so many outputs, over that of a step with one.
    fn relative_time(&self, outputs: usize) -> f64 {
        1.0 + self.extra_output_cost.value * (outputs as f64 - 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A cost model that has seen steps of each kind take `base_ms`, plus `entry_ms` for each entry.
    fn measured(base_ms: f64, entry_ms: f64) -> CostModel {
        let mut cost_model = CostModel::default();
        for (entries, outputs) in [(128, 1), (1, 1), (6, 6)].repeat(50) {
            cost_model.record(entries, outputs, base_ms + entry_ms * entries as f64);
        }
        cost_model
    }

    #[test]
    fn prompts_go_in_small_chunks_only_where_they_would_stall_a_reply() {
        let (slow, fast) = (measured(20.0, 10.0), measured(10.0, 0.1));
        assert_eq!([slow.prefill_budget(true), slow.prefill_budget(false), fast.prefill_budget(true)], [8, 128, 512]);
    }

    #[test]
    fn a_guess_costs_more_in_a_fuller_step() {
        let cost_model = measured(20.0, 10.0);
        // One slot gets a token every 30 ms, and four slots together get one every 15 ms.
        assert!(
            (cost_model.output_cost(1) - 10.0 / 30.0).abs() < 0.01
                && (cost_model.output_cost(4) - 10.0 / 15.0).abs() < 0.01
        );
    }

    #[test]
    fn a_coarse_clock_does_no_harm() {
        let cost_model = measured(0.0, 0.0);
        assert_eq!(
            (cost_model.prefill_budget(true), cost_model.output_cost(1)),
            (512, CostModel::default().output_cost(1))
        );
    }
}
