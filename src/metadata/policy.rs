//! Replication policies: how many replicas the topics that match a pattern have, or where.

use std::fmt;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::types::NodeId;

const PATTERN_BYTES_MAX: usize = 1000;

/// The memory of one compiled pattern, and as much again for each thread's cache.
const COMPILED_BYTES_MAX: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub name: String,
    pub pattern: Pattern,
    pub replicas: Replicas,
    pub sync: Syncing,
    /// Of the policies that match a topic the highest decides, and of equals the first by name.
    pub priority: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Replicas {
    /// One on each node that is not being drained.
    All,
    Count(u16),
    Nodes(Vec<NodeId>),
}

/// When the copies that a policy's topics need are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syncing {
    Automatic,
    Manual,
    /// Manual, but the operator has let them begin. The id tells one such word from the next.
    Released(Uuid),
}

/// A regular expression, which may match anywhere in a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Regex);

impl Pattern {
    pub fn matches(&self, topic: &str) -> bool {
        self.0.is_match(topic.as_bytes())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > PATTERN_BYTES_MAX {
            return Err(format!("a pattern has at most {PATTERN_BYTES_MAX} bytes"));
        }
        // Names are ASCII, and Unicode's classes would fill the limit.
        let compiled = (RegexBuilder::new(&text).unicode(false))
            .size_limit(COMPILED_BYTES_MAX)
            .dfa_size_limit(COMPILED_BYTES_MAX)
            .build();
        compiled.map(Self).map_err(|error| error.to_string())
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for Pattern {}
