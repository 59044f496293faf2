//! Stop strings in text that comes in pieces.

use std::rc::Rc;

pub struct Stops {
    /// None is empty.
    strings: Rc<[String]>,
    /// The end of the text, where that could be the start of a stop string.
    held: String,
    is_met: bool,
}

impl Stops {
    pub fn new(strings: Rc<[String]>) -> Self {
        Self { strings, held: String::new(), is_met: false }
    }

    pub fn is_met(&self) -> bool {
        self.is_met
    }

    pub fn contains(&self, spelling: &[u8]) -> bool {
        self.strings.iter().any(|stop| stop.as_bytes() == spelling)
    }

    pub fn meet(&mut self) {
        self.is_met = true;
        self.held.clear();
    }

    /// Adds to `out` what is now known to come before any stop string. The one that ends first counts, so the result
    /// does not depend on where the pieces were cut.
    pub fn pass(&mut self, text: &str, out: &mut String) {
        self.held.push_str(text);
        let found = self.strings.iter().filter_map(|stop| self.held.find(stop).map(|at| (at + stop.len(), at)));
        if let Some((_, start)) = found.min() {
            out.push_str(&self.held[..start]);
            return self.meet();
        }
        let could_stop = |&at: &usize| self.strings.iter().any(|stop| stop.starts_with(&self.held[at..]));
        let certain = self.held.char_indices().map(|(at, _)| at).find(could_stop).unwrap_or(self.held.len());
        out.extend(self.held.drain(..certain));
    }

    pub fn flush(&mut self, out: &mut String) {
        out.extend(self.held.drain(..));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_ends_before_the_first_stop_however_it_is_cut() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut word = |lengths| -> String {
                (0..rng.usize(lengths)).map(|_| rng.choice(['a', 'b', 'é', '🧵']).unwrap()).collect()
            };
            let (strings, pieces) = ([word(2..5), word(3..6)], [(); 6].map(|()| word(0..5)));
            let mut expected = String::new();
            let is_met = pieces.concat().chars().any(|character| {
                expected.push(character);
                let longest = strings.iter().filter(|stop| expected.ends_with(*stop)).map(String::len).max();
                longest.inspect(|length| expected.truncate(expected.len() - length)).is_some()
            });

            let (mut stops, mut text) = (Stops::new(strings.into()), String::new());
            for piece in &pieces {
                if !stops.is_met() {
                    stops.pass(piece, &mut text);
                }
            }
            stops.flush(&mut text);
            assert_eq!((text, stops.is_met()), (expected, is_met));
        }
    }
}
