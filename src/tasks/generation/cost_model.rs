//! Measures how long steps take on this back end and machine. The sizes of prompt chunks and of drafts follow from
//! that.

/// How long a step may spend on prompts while other slots are generating. Each of their tokens waits that long.
const SHARED_STEP_MS: f64 = 100.0;
/// How long a step of nothing but prompts may take. A new request waits that long to start.
const PROMPT_STEP_MS: f64 = 500.0;
/// The weight of the latest step in each moving average.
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

pub struct CostModel {
    /// The time of a step with one entry.
    single_entry_ms: Option<f64>,
    /// What each further output adds to a step, as a fraction of `single_entry_ms`.
    extra_output_cost: f64,
    /// The time for each token of a prompt.
    prompt_token_ms: Option<f64>,
}

impl Default for CostModel {
    /// Until it has measured a step, it assumes the costs of a CPU.
    fn default() -> Self {
        Self { single_entry_ms: None, extra_output_cost: 0.4, prompt_token_ms: None }
    }
}

fn blend(average: f64, sample: f64) -> f64 {
    average + LEARNING_RATE * (sample - average)
}

impl CostModel {
    pub fn record(&mut self, entries: usize, outputs: usize, ms: f64) {
        if entries == 1 {
            self.single_entry_ms = Some(blend(self.single_entry_ms.unwrap_or(ms), ms));
        } else if entries > outputs {
            // A short step is mostly overhead, and says little about the cost of a token.
            if entries >= 8 {
                let each = ms / entries as f64;
                self.prompt_token_ms = Some(blend(self.prompt_token_ms.unwrap_or(each), each));
            }
        } else if let Some(single_entry_ms) = self.single_entry_ms.filter(|&ms| ms > 0.0) {
            // The cost stays below 1, so that a sure guess is still drafted and a wrong estimate gets corrected.
            let cost = ((ms / single_entry_ms - 1.0) / (entries - 1) as f64).clamp(0.05, 0.8);
            self.extra_output_cost = blend(self.extra_output_cost, cost);
        } else {
            self.single_entry_ms = Some(ms / self.relative_time(entries));
        }
    }

    /// How many prompt tokens go into the next step. It is a power of two.
    pub fn prefill_budget(&self, others_generate: bool) -> usize {
        let (ms, least) = if others_generate { (SHARED_STEP_MS, 8) } else { (PROMPT_STEP_MS, 128) };
        let affordable = self.prompt_token_ms.map_or(least, |each| (ms / each) as usize);
        1 << affordable.clamp(least, 512).ilog2()
    }

    /// The time that one more output adds to a step in which `generating` slots each get a token, divided by that
    /// step's time per token.
    pub fn output_cost(&self, generating: usize) -> f64 {
        self.extra_output_cost * generating as f64 / self.relative_time(generating)
    }

    /// The time per token of such a step, once one has been measured.
    pub fn token_ms(&self, generating: usize) -> Option<f64> {
        self.single_entry_ms.map(|ms| ms * self.relative_time(generating) / generating as f64)
    }

    /// The time of a step with so many outputs, over that of a step with one.
    fn relative_time(&self, outputs: usize) -> f64 {
        1.0 + self.extra_output_cost * (outputs as f64 - 1.0)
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
