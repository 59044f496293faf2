//! How long steps take on this back end and this machine, and so how much should go into one.

/// How long prompts may delay each token of the replies that are being written, and the start of a new request.
const BESIDE_STREAMS_MS: f64 = 100.0;
const ALONE_MS: f64 = 500.0;
/// The weight of the latest step in an average.
const LEARNING_RATE: f64 = 0.125;

pub struct Pace {
    /// A step of one entry.
    lone_ms: Option<f64>,
    /// What each further output adds to that, as a share of it.
    output_share: f64,
    prompt_token_ms: Option<f64>,
}

impl Default for Pace {
    /// As on a CPU.
    fn default() -> Self {
        Self { lone_ms: None, output_share: 0.4, prompt_token_ms: None }
    }
}

fn blend(average: f64, sample: f64) -> f64 {
    average + LEARNING_RATE * (sample - average)
}

impl Pace {
    pub fn record(&mut self, entries: usize, outputs: usize, ms: f64) {
        if entries == 1 {
            self.lone_ms = Some(blend(self.lone_ms.unwrap_or(ms), ms));
        } else if entries > outputs {
            // A short step is mostly the time that any step takes.
            if entries >= 8 {
                let each = ms / entries as f64;
                self.prompt_token_ms = Some(blend(self.prompt_token_ms.unwrap_or(each), each));
            }
        } else if let Some(lone_ms) = self.lone_ms.filter(|&ms| ms > 0.0) {
            // Below 1, so that a sure guess is still drafted, and a wrong estimate gets corrected.
            let share = ((ms / lone_ms - 1.0) / (entries - 1) as f64).clamp(0.05, 0.8);
            self.output_share = blend(self.output_share, share);
        }
    }

    /// How many tokens of prompts go into the next step.
    pub fn prompt_tokens(&self, beside_streams: bool) -> usize {
        let (ms, least) = if beside_streams { (BESIDE_STREAMS_MS, 8) } else { (ALONE_MS, 128) };
        let affordable = self.prompt_token_ms.map_or(least, |each| (ms / each) as usize);
        1 << affordable.clamp(least, 512).ilog2()
    }

    /// The time for one more output, over the time for each token when so many streams share a step.
    pub fn output_cost(&self, streams: usize) -> f64 {
        self.output_share * streams as f64 / (1.0 + self.output_share * (streams as f64 - 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After some steps of each kind, on a machine where a step takes `base_ms` and `entry_ms` for each entry.
    fn measured(base_ms: f64, entry_ms: f64) -> Pace {
        let mut pace = Pace::default();
        for (entries, outputs) in [(128, 1), (1, 1), (6, 6)].repeat(50) {
            pace.record(entries, outputs, base_ms + entry_ms * entries as f64);
        }
        pace
    }

    #[test]
    fn prompts_go_in_small_pieces_only_where_they_would_stall_a_stream() {
        let (slow, fast) = (measured(20.0, 10.0), measured(10.0, 0.1));
        assert_eq!([slow.prompt_tokens(true), slow.prompt_tokens(false), fast.prompt_tokens(true)], [8, 128, 512]);
    }

    #[test]
    fn a_guess_costs_more_in_a_fuller_step() {
        let pace = measured(20.0, 10.0);
        // One stream has a token every 30 ms, and four have one every 15.
        assert!((pace.output_cost(1) - 10.0 / 30.0).abs() < 0.01 && (pace.output_cost(4) - 10.0 / 15.0).abs() < 0.01);
    }

    #[test]
    fn a_coarse_clock_does_no_harm() {
        let pace = measured(0.0, 0.0);
        assert_eq!((pace.prompt_tokens(true), pace.output_cost(1)), (512, Pace::default().output_cost(1)));
    }
}
