//! What Klamm adds to the APIs for share groups' offsets, as JSON in a tagged field. Kafka passes
//! over the field in a request, and so has none in its response.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::types::Offset;

/// Far from Kafka's own tags, which count from 0.
const TAG: i32 = 0x4b4c;

pub trait Tagged: Serialize + DeserializeOwned {
    fn to_fields(&self) -> BTreeMap<i32, Bytes> {
        let json = serde_json::to_vec(self).expect("its keys are strings");
        [(TAG, json.into())].into()
    }

    /// `None` if the field is not there.
    fn from_fields(fields: &BTreeMap<i32, Bytes>) -> Option<serde_json::Result<Self>> {
        fields.get(&TAG).map(|json| serde_json::from_slice(json))
    }
}

/// In a DescribeShareGroupOffsets request, asks for the [`Waiting`] of each partition.
impl Tagged for () {}

/// The records of one partition that wait for something other than a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub held: u64,
    /// Their dead letters are not written yet.
    pub dead: u64,
}

impl Tagged for Waiting {}

/// Turns an AlterShareGroupOffsets request into one step of a redrive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redrive {
    /// Only records of these topics, unless there are none.
    pub topics: Vec<String>,
    pub dry_run: bool,
    pub from: Cursor,
}

impl Tagged for Redrive {}

/// How far a redrive has come in the dead-letter topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub partition: i32,
    pub next: Offset,
    /// Where the partition ended at the first look, so that a record which fails again stays dead.
    pub end: Option<Offset>,
}

/// The answer to a [`Redrive`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redriven {
    pub records: u64,
    /// Letters whose records have been deleted.
    pub gone: u64,
    /// The group can keep no more unfinished records for now, which ends the redrive.
    pub is_full: bool,
    /// `None` after the last step.
    pub next: Option<Cursor>,
}

impl Tagged for Redriven {}

impl Redriven {
    pub fn include(&mut self, more: Self) {
        self.records += more.records;
        self.gone += more.gone;
        self.is_full |= more.is_full;
    }
}
