//! What members ask for, by name and by pattern. Members that ask alike share one copy.
//!
//! What a pattern matches is not stored: it follows from the image, and is kept up with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pattern::compile;
use crate::coordinator::group::rules::PATTERN_BYTES_MAX;
use crate::metadata::{Image, Topic};
use crate::types::{ErrorCode, Refusal};

/// What keeping a topic's name costs, beside its text.
const NAME_BYTES: usize = 32;

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subscription {
    /// In order, and none twice. They need not exist.
    pub names: Box<[Box<str>]>,
    /// Never empty.
    pub pattern: Option<Box<str>>,
}

impl Subscription {
    pub(super) fn new<'a>(names: impl IntoIterator<Item = &'a str>, pattern: Option<&str>) -> Self {
        let names = BTreeSet::from_iter(names);
        Self {
            names: names.into_iter().map(Box::from).collect(),
            pattern: pattern.filter(|it| !it.is_empty()).map(Box::from),
        }
    }

    /// What each member's record and description spend on it.
    pub(super) fn text_bytes(&self) -> usize {
        let texts = self.names.iter().chain(&self.pattern);
        texts.map(|text| text.len() + 8).sum()
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.binary_search_by(|it| (**it).cmp(name)).is_ok()
    }

    /// At the cost of the fewer: its own names, or these.
    fn has_any_name(&self, names: &BTreeSet<&str>) -> bool {
        match self.names.len() < names.len() {
            true => self.names.iter().any(|name| names.contains(&**name)),
            false => names.iter().any(|name| self.has_name(name)),
        }
    }

    /// The topics that only its pattern asks for.
    fn matches<'a>(
        &self,
        topics: impl Iterator<Item = &'a Arc<Topic>>,
    ) -> Result<BTreeSet<Arc<str>>, Refusal> {
        let Some(pattern) = &self.pattern else {
            return Ok(BTreeSet::new());
        };
        let regex = compile(pattern).map_err(|reason| {
            let message = format!("The pattern is not a valid regular expression: {reason}");
            Refusal::new(ErrorCode::InvalidRegularExpression, message)
        })?;
        let names = topics.map(|topic| &topic.name);
        let matches = names.filter(|name| regex.is_match(name.as_bytes()) && !self.has_name(name));
        Ok(matches.cloned().collect())
    }
}

/// The subscriptions of one group.
#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    distinct: BTreeMap<Arc<Subscription>, Entry>,
    bytes: usize,
}

#[derive(Debug)]
struct Entry {
    members: usize,
    matches: BTreeSet<Arc<str>>,
}

impl Entry {
    fn bytes(&self, subscription: &Subscription) -> usize {
        // A pattern is compiled for each new topic, so its price bounds that time.
        let pattern = subscription.pattern.as_ref().map(|_| PATTERN_BYTES_MAX);
        (subscription.names.len() + self.matches.len()) * NAME_BYTES + pattern.unwrap_or(0)
    }

    fn topics<'a>(&'a self, subscription: &'a Subscription) -> impl Iterator<Item = &'a str> {
        let names = subscription.names.iter().map(|name| &**name);
        names.chain(self.matches.iter().map(|name| &**name))
    }
}

/// What a subscription would add to a group.
#[derive(Default)]
pub(super) struct Estimate {
    pub bytes: usize,
    /// In all its topics, whoever else reads them.
    pub partitions: usize,
}

impl Subscriptions {
    pub fn len(&self) -> usize {
        self.distinct.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Each with the names of all that it asks for.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Subscription>, impl Iterator<Item = &str>)> {
        let distinct = self.distinct.iter();
        distinct.map(|(subscription, entry)| (subscription, entry.topics(subscription)))
    }

    /// Tells whether one of the group's subscriptions asks for a topic.
    pub fn filter<'a>(&'a self, subscription: &'a Subscription) -> impl Fn(&str) -> bool {
        let matches = &self.distinct[subscription].matches;
        move |name| subscription.has_name(name) || matches.contains(name)
    }

    /// Refuses a pattern that does not compile.
    pub fn estimate(&self, new: &Subscription, image: &Image) -> Result<Estimate, Refusal> {
        if self.distinct.contains_key(new) {
            return Ok(Estimate::default());
        }
        let entry = Entry {
            members: 0,
            matches: new.matches(image.topics())?,
        };
        let topics = entry.topics(new).filter_map(|name| image.topic(name));
        Ok(Estimate {
            bytes: entry.bytes(new),
            partitions: topics.map(|topic| topic.partitions.len()).sum(),
        })
    }

    /// Counts one more member, and returns the copy for it to keep.
    pub fn add(&mut self, subscription: Arc<Subscription>, image: &Image) -> Arc<Subscription> {
        let entry = self.distinct.entry(subscription);
        let shared = entry.key().clone();
        let entry = entry.or_insert_with(|| {
            let entry = Entry {
                members: 0,
                // It compiled when it was admitted.
                matches: shared.matches(image.topics()).unwrap_or_default(),
            };
            self.bytes += entry.bytes(&shared);
            entry
        });
        entry.members += 1;
        shared
    }

    pub fn remove(&mut self, subscription: &Subscription) {
        let entry = self.distinct.get_mut(subscription).expect("it was added");
        entry.members -= 1;
        if entry.members == 0 {
            self.bytes -= entry.bytes(subscription);
            self.distinct.remove(subscription);
        }
    }

    /// Catches up with topics that were created, grown or deleted, and says whether any was wanted.
    pub fn follow(&mut self, changed: &BTreeSet<&str>, image: &Image) -> bool {
        let mut wanted = false;
        for (subscription, entry) in &mut self.distinct {
            wanted |= subscription.has_any_name(changed);
            if subscription.pattern.is_none() {
                continue;
            }
            self.bytes -= entry.bytes(subscription);
            for &name in changed {
                wanted |= entry.matches.remove(name);
            }
            // The pattern is not compiled for topics that are gone.
            let mut existing = changed
                .iter()
                .filter_map(|name| image.topic(name))
                .peekable();
            let matches = existing
                .peek()
                .is_some()
                .then(|| subscription.matches(existing));
            let matches = matches.and_then(Result::ok).unwrap_or_default();
            wanted |= !matches.is_empty();
            entry.matches.extend(matches);
            self.bytes += entry.bytes(subscription);
        }
        wanted
    }
}
