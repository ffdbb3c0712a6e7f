//! Deadlines by key, for state machines that are told the time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

/// At most one deadline for each key.
///
/// Heartbeats put deadlines off far more often than deadlines pass, so putting one off leaves the
/// queue alone, and the key is moved when its old place comes up.
#[derive(Debug, Default)]
pub struct Timers {
    by_key: BTreeMap<Arc<str>, Timer>,
    queue: BTreeSet<(Instant, Arc<str>)>,
}

#[derive(Debug)]
struct Timer {
    due: Instant,
    /// Its place in the queue, which is never after `due`.
    queued: Instant,
}

impl Timers {
    pub fn set(&mut self, key: &Arc<str>, due: Instant) {
        if let Some(timer) = self.by_key.get_mut(key)
            && timer.queued <= due
        {
            timer.due = due;
            return;
        }
        self.cancel(key);
        self.by_key.insert(key.clone(), Timer { due, queued: due });
        self.queue.insert((due, key.clone()));
    }

    /// Cancels the key's deadline if none of these is set.
    pub fn set_earliest(
        &mut self,
        key: &Arc<str>,
        dues: impl IntoIterator<Item = Option<Instant>>,
    ) {
        match dues.into_iter().flatten().min() {
            Some(due) => self.set(key, due),
            None => self.cancel(key),
        }
    }

    pub fn cancel(&mut self, key: &str) {
        if let Some((key, timer)) = self.by_key.remove_entry(key) {
            self.queue.remove(&(timer.queued, key));
        }
    }

    /// When to call [`Self::pop_due`] next. It may be early, but is never late.
    pub fn next(&self) -> Option<Instant> {
        self.queue.first().map(|&(queued, _)| queued)
    }

    /// Removes a key whose deadline has passed.
    pub fn pop_due(&mut self, now: Instant) -> Option<Arc<str>> {
        while self.next()? <= now {
            let (_, key) = self.queue.pop_first()?;
            let due = self.by_key.remove(&key)?.due;
            if due <= now {
                return Some(key);
            }
            self.set(&key, due);
        }
        None
    }

    pub fn get(&self, key: &str) -> Option<Instant> {
        self.by_key.get(key).map(|timer| timer.due)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_the_last_deadline_of_a_key_counts() {
        let start = crate::env::monotonic();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut timers = Timers::default();
        for (key, first, second) in [("later", 1, 5), ("sooner", 9, 2), ("cancelled", 1, 1)] {
            timers.set(&key.into(), at(first));
            timers.set(&key.into(), at(second));
        }
        timers.cancel("cancelled");

        let fired: Vec<_> = (0..10)
            .filter_map(|second| Some((second, timers.pop_due(at(second))?)))
            .collect();
        assert_eq!(fired, [(2, "sooner".into()), (5, "later".into())]);
        assert_eq!(timers.next(), None);
    }
}
