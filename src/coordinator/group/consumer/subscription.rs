//! What members ask for, by name and by pattern. Members that ask alike share one copy.
//!
//! What a pattern matches is not stored: it follows from the image, and is kept up with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use crate::coordinator::group::rules::PATTERN_BYTES_MAX;
use crate::metadata::{Image, Topic};
use crate::types::{ErrorCode, Refusal};

/// The most that a pattern may compile to.
const PROGRAM_BYTES_MAX: usize = 1 << 20;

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

/// Reads a pattern as RE2 does, and makes it match whole names only.
fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(format!("it is longer than {PATTERN_BYTES_MAX} bytes"));
    }
    let pattern = unquote(pattern);
    // Names are ASCII, and Unicode makes a class such as `\w` a thousand times as large.
    let unicode = !pattern.is_ascii() || pattern.contains(r"\p") || pattern.contains(r"\P");
    let build = |pattern: &str| {
        let mut builder = RegexBuilder::new(pattern);
        let builder = builder.unicode(unicode).size_limit(PROGRAM_BYTES_MAX);
        builder.build().map_err(|error| error.to_string())
    };
    // By itself first, or `a)(b` would pair up with the brackets around it.
    build(&pattern)?;
    build(&format!("^(?:{pattern})$"))
}

/// Spells out each `\Q...\E`, which is what Java's `Pattern.quote` makes and the regex crate lacks.
fn unquote(mut rest: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escaped)) = rest.split_once('\\') {
        plain.push_str(before);
        let mut characters = escaped.chars();
        let first = characters.next();
        rest = characters.as_str();
        if first == Some('Q') {
            let quoted;
            (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            plain.push_str(&regex::escape(quoted));
        } else {
            plain.push('\\');
            plain.extend(first);
        }
    }
    plain + rest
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
    pub fn follow(&mut self, changed: &[&Arc<Topic>], image: &Image) -> bool {
        let mut wanted = false;
        for (subscription, entry) in &mut self.distinct {
            self.bytes -= entry.bytes(subscription);
            for topic in changed {
                wanted |= entry.matches.remove(&topic.name) || subscription.has_name(&topic.name);
            }
            let existing = changed.iter().filter_map(|topic| image.topic(&topic.name));
            let matches = subscription.matches(existing).unwrap_or_default();
            wanted |= !matches.is_empty();
            entry.matches.extend(matches);
            self.bytes += entry.bytes(subscription);
        }
        wanted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_as_in_re2() {
        for (pattern, name, want) in [
            ("orders", "orders", Some(true)),
            ("orders", "orders-eu", Some(false)),
            ("a|b", "ab", Some(false)),
            ("(^a.*)|(^b)", "abc", Some(true)),
            (r"\w{1,249}", "a_1", Some(true)),
            (r"(?i)A[[:digit:]]+", "a12", Some(true)),
            (r"\pL+", "abc", Some(true)),
            ("[^é]+", "abc", Some(true)),
            (r"\Qa.b\E-\d", "a.b-1", Some(true)),
            (r"\Qa.b", "axb", Some(false)),
            (r"\\Q|a", "a", Some(true)),
            ("a)(b", "ab", None),
            ("[", "a", None),
            ("a\\", "a", None),
            ("(?!a)b", "b", None),
            ("((a{1000}){1000}){1000}", "a", None),
            (&"a".repeat(PATTERN_BYTES_MAX + 1), "a", None),
        ] {
            let matched = compile(pattern).map(|regex| regex.is_match(name.as_bytes()));
            assert_eq!(matched.ok(), want, "{pattern} on {name}");
        }
    }
}
