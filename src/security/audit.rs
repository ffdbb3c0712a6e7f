//! The log of who was turned away. A client decides how often that happens, so it has a ration.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Action;
use crate::env::monotonic;
use crate::types::Principal;

/// In each period, this many lines are written, all different.
const PERIOD: Duration = Duration::from_secs(10);
const LINES_MAX: usize = 100;

#[derive(Default)]
pub struct Audit(Mutex<Ration>);

#[derive(Default)]
struct Ration {
    renewed: Option<Instant>,
    /// The hashes of this period's lines.
    written: HashSet<u64>,
    unlogged: u64,
}

impl Audit {
    /// A TLS handshake or a login has failed. `user` is who the client claimed to be.
    pub fn refused(&self, listener: &str, user: Option<&str>, from: IpAddr, reason: impl Display) {
        let (user, from, reason) = (user.map(shortened), from.to_canonical(), reason.to_string());
        let leave = (self.0.lock()).take((listener, user, from, &reason), monotonic());
        if let Some(unlogged) = leave {
            tracing::warn!(listener, user, %from, reason, unlogged, "refused a client");
        }
    }

    pub(super) fn denied(&self, who: &Principal, action: Action, name: &str) {
        let (principal, from, name) = (shortened(&who.name), who.host, shortened(name));
        let leave = (self.0.lock()).take((principal, from, action, name), monotonic());
        if let Some(unlogged) = leave {
            let (operation, resource) = (action.needs().operation, action.needs().resource);
            tracing::warn!(principal, %from, ?operation, ?resource, name, unlogged, "denied {action:?}");
        }
    }
}

impl Ration {
    /// Leave for a line, with the number of those that were left out just before it, if any were.
    fn take(&mut self, line: impl Hash, now: Instant) -> Option<Option<u64>> {
        if self.renewed.is_none_or(|then| now - then >= PERIOD) {
            self.renewed = Some(now);
            self.written.clear();
        }
        let line = self.written.hasher().hash_one(line);
        if self.written.len() == LINES_MAX || !self.written.insert(line) {
            self.unlogged += 1;
            return None;
        }
        Some(Some(std::mem::take(&mut self.unlogged)).filter(|&count| count > 0))
    }
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(256)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floods_and_repeats_are_cut_short_and_counted() {
        let (mut ration, now) = (Ration::default(), monotonic());
        let logged = (0..250).filter_map(|line| ration.take(line, now));
        assert_eq!(Vec::from_iter(logged), [None; 100]);
        let later = [0, 0, 1, 2].map(|line| ration.take(line, now + PERIOD));
        assert_eq!(later, [Some(Some(150)), None, Some(Some(1)), Some(None)]);
    }
}
