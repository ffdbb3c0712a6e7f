//! Faults in a group's membership, and what its coordinator tells a tool about them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::words::{counted, listed, quoted};

/// A fault that the coordinator follows over time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    SubscriptionsDiffer,
    InstanceFenced,
}

impl Problem {
    /// The value of the `problem` label in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::SubscriptionsDiffer => "subscriptions_differ",
            Self::InstanceFenced => "instance_fenced",
        }
    }
}

/// What a person needs to find the process behind a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub host: Arc<str>,
}

impl Process {
    /// Coordinators give a `host` as Java prints it, after a slash.
    pub fn new(member_id: &str, instance_id: Option<&str>, client_id: &str, host: &str) -> Self {
        Self {
            member_id: member_id.into(),
            instance_id: instance_id.map(Arc::from),
            client_id: client_id.into(),
            host: host.trim_start_matches('/').into(),
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on {}", self.client_id, self.host.escape_debug())?;
        match &self.instance_id {
            Some(instance_id) => write!(f, " (instance {instance_id:?})"),
            None => write!(f, " (member {:?})", self.member_id),
        }
    }
}

/// How a subscription's pattern is shown among its topics, whose names have no slash.
pub fn pattern_label(pattern: &str) -> String {
    format!("/{pattern}/")
}

/// Members that subscribe to the same topics.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Camp {
    pub topics: Vec<String>,
    pub members: Vec<Process>,
}

/// Members that do not agree on what the group reads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Split {
    /// The smallest first, since it is most likely the mistake.
    pub camps: Vec<Camp>,
}

impl Split {
    /// `None` if all subscribe alike.
    pub fn among<'a>(
        members: impl IntoIterator<Item = (Process, BTreeSet<&'a str>)>,
    ) -> Option<Self> {
        let mut by_topics = BTreeMap::<_, Vec<_>>::new();
        for (member, topics) in members {
            by_topics.entry(topics).or_default().push(member);
        }
        if by_topics.len() < 2 {
            return None;
        }
        let mut camps = Vec::from_iter(by_topics.into_iter().map(|(topics, members)| Camp {
            topics: topics.into_iter().map(str::to_owned).collect(),
            members,
        }));
        camps.sort_by_key(|camp| camp.members.len());
        Some(Self { camps })
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // With many topics in common, a shortened list could hide the very difference.
        let mut takers = BTreeMap::<&str, usize>::new();
        for topic in self.camps.iter().flat_map(|camp| &camp.topics) {
            *takers.entry(topic).or_default() += 1;
        }
        let camps = self.camps.iter().map(|camp| {
            let mut topics = Vec::from_iter(camp.topics.iter().map(String::as_str));
            topics.sort_by_key(|topic| takers[topic]);
            let topics = match topics.is_empty() {
                true => "no topic".to_owned(),
                false => listed(topics.into_iter().map(quoted), ", "),
            };
            format!("{} to {topics}", listed(camp.members.iter(), ", "))
        });
        write!(
            f,
            "Members subscribe to different topics: {}.",
            listed(camps, "; ")
        )
    }
}

/// Two processes that take one `group.instance.id` from each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Duel {
    pub holder: Process,
    pub fenced: Process,
    pub fencings: u64,
}

impl fmt::Display for Duel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |process: &Process| {
            format!("{:?} on {}", process.client_id, process.host.escape_debug())
        };
        write!(
            f,
            "Two processes keep fencing each other under instance id {:?}, {} so far: {} and {}.",
            self.holder.instance_id.as_deref().unwrap_or_default(),
            counted(self.fencings, "time"),
            name(&self.holder),
            name(&self.fenced),
        )
    }
}

/// What only the coordinator knows of a group, and Kafka's protocol has no field for.
///
/// It travels as JSON in a tagged field of each described group, and only if the request has a
/// field with the same tag. So other clients never meet it, and Kafka ignores the question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub duels: Vec<Duel>,
    /// How long ago each member was last heard from, by member id.
    pub silence_ms: BTreeMap<Arc<str>, u64>,
}

impl Notes {
    /// Kafka numbers its tags from zero.
    pub const TAG: i32 = 0x4b4c;

    pub fn encode(&self) -> Bytes {
        let json = serde_json::to_vec(self);
        json.expect("every key is a string").into()
    }

    pub fn from_tagged_fields(fields: &BTreeMap<i32, Bytes>) -> Option<Self> {
        serde_json::from_slice(fields.get(&Self::TAG)?).ok()
    }
}
