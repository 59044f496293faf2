//! Finds stop strings in text that arrives in pieces.

use std::rc::Rc;

pub struct StopStrings {
    /// The stop strings, none of which is empty.
    strings: Rc<[String]>,
    /// The end of the text so far, which is withheld because a stop string could start there.
    withheld: String,
    /// The index of the one that has been found.
    found: Option<usize>,
}

impl StopStrings {
    pub fn new(strings: Rc<[String]>) -> Self {
        Self { strings, withheld: String::new(), found: None }
    }

    /// The stop string that has been found.
    pub fn found(&self) -> Option<&str> {
        self.found.map(|index| &*self.strings[index])
    }

    /// The index of the stop string that is exactly `spelling`.
    pub fn position(&self, spelling: &[u8]) -> Option<usize> {
        self.strings.iter().position(|stop| stop.as_bytes() == spelling)
    }

    pub fn stop(&mut self, index: usize) {
        self.found = Some(index);
        self.withheld.clear();
    }

    /// Takes the next piece, and adds to `out` the text that is now known to come before any stop string. The stop
    /// string that ends first counts, so the result does not depend on where the pieces were cut.
    pub fn push(&mut self, text: &str, out: &mut String) {
        self.withheld.push_str(text);
        let found = self
            .strings
            .iter()
            .zip(0..)
            .filter_map(|(stop, index)| self.withheld.find(stop).map(|at| (at + stop.len(), at, index)));
        if let Some((_, start, index)) = found.min() {
            out.push_str(&self.withheld[..start]);
            return self.stop(index);
        }
        let could_stop = |&at: &usize| self.strings.iter().any(|stop| stop.starts_with(&self.withheld[at..]));
        let certain = self.withheld.char_indices().map(|(at, _)| at).find(could_stop).unwrap_or(self.withheld.len());
        out.extend(self.withheld.drain(..certain));
    }

    /// Releases the withheld text.
    pub fn flush(&mut self, out: &mut String) {
        out.extend(self.withheld.drain(..));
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
            let has_stopped = pieces.concat().chars().any(|character| {
                expected.push(character);
                let longest = strings.iter().filter(|stop| expected.ends_with(*stop)).map(String::len).max();
                longest.inspect(|length| expected.truncate(expected.len() - length)).is_some()
            });

            let (mut stops, mut text) = (StopStrings::new(strings.into()), String::new());
            for piece in &pieces {
                if stops.found().is_none() {
                    stops.push(piece, &mut text);
                }
            }
            stops.flush(&mut text);
            assert_eq!((text, stops.found().is_some()), (expected, has_stopped));
        }
    }
}
