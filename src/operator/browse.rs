//! Finding committed records, a bounded step at a time. Each step says what is left to read, so
//! nothing is kept between two of them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::json_line::JsonLine;
use super::topics::check_partition;
use crate::client::{Cluster, Fetched, Isolation, Position};
use crate::diagnosis::TopicPartition;
use crate::env::monotonic;
use crate::record::{Batch, Record};
use crate::types::{ErrorCode, Offset};

/// The most records that a step finds.
const PAGE_RECORDS: usize = 50;
/// A step reads each partition once, and goes on with it only for this long.
const STEP_TIME: Duration = Duration::from_millis(300);
/// One fetch from each partition takes this much in all, within the bounds for a single fetch.
const ROUND_BYTES: usize = 8 << 20;
const FETCH_BYTES: Range<usize> = 16 << 10..1 << 20;
const RECORD_BYTES_GUESS: usize = 256;
const FETCHES_MAX: usize = 4;
/// What is shown of a key, a value or the headers: in a page, and of a record by itself.
const LISTED_BYTES_MAX: usize = 16 << 10;
const SINGLE_BYTES_MAX: usize = 2 << 20;

/// A small batch can unpack to a large one, so only one is open at a time.
static UNPACKING: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
pub struct Search {
    topic: Arc<str>,
    partition: Option<i32>,
    /// The whole key, a header's name and whole value, and a part of the value.
    key: Option<String>,
    header: Option<(String, String)>,
    text: Option<String>,
    scope: Scope,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    /// The newest first, back to these offsets or else to the start.
    Since(BTreeMap<i32, Offset>),
    /// The oldest first, from a [`Position`].
    From(String),
    Rest {
        ranges: BTreeMap<i32, Range<Offset>>,
        backwards: bool,
    },
}

#[derive(Serialize)]
pub struct Finds {
    /// Each partition's are in order, and the partitions are merged by time.
    records: Vec<Found>,
    /// How many offsets the step has put behind it.
    scanned: u64,
    rest: Option<Scope>,
    /// Where the partitions end now, from which a tail goes on.
    ends: BTreeMap<i32, Offset>,
    /// The partitions that were left out, since they could not be read.
    unavailable: Vec<i32>,
}

#[derive(Serialize)]
pub struct Found {
    #[serde(flatten)]
    line: JsonLine<'static>,
    key_bytes: usize,
    value_bytes: usize,
    is_clipped: bool,
    #[serde(skip)]
    place: (i32, Offset),
}

struct Step<'a> {
    cluster: &'a Cluster,
    search: &'a Search,
    text: Option<Regex>,
    backwards: bool,
    fetch_bytes: usize,
    shown_bytes: usize,
    deadline: Instant,
}

/// What a step made of one partition.
struct Run {
    found: Vec<Found>,
    /// `None` if it could not be read.
    left: Option<Range<Offset>>,
}

pub async fn find(cluster: &Cluster, search: &Search) -> Result<Finds> {
    step(cluster, search, LISTED_BYTES_MAX).await
}

/// One record, with more of it than a page shows.
pub async fn single(cluster: &Cluster, id: TopicPartition, offset: Offset) -> Result<Found> {
    let search = Search {
        topic: id.topic.clone(),
        partition: Some(id.partition),
        key: None,
        header: None,
        text: None,
        scope: Scope::Rest {
            ranges: [(id.partition, offset..Offset(offset.0.saturating_add(1)))].into(),
            backwards: false,
        },
    };
    let mut found = step(cluster, &search, SINGLE_BYTES_MAX).await?.records;
    (found.pop()).with_context(|| format!("{id} has no record at offset {offset} now"))
}

async fn step(cluster: &Cluster, search: &Search, shown_bytes: usize) -> Result<Finds> {
    let topic = cluster.topic(&search.topic).await?;
    check_partition(&topic, search.partition.unwrap_or(0))?;
    let is_wanted = |partition: &i32| search.partition.is_none_or(|it| it == *partition);
    let mut bounds = (cluster.known_bounds(&topic.name, Isolation::ReadCommitted)).await?;
    bounds.retain(|partition, _| is_wanted(partition));
    let mut unavailable = Vec::from_iter(topic.partitions().filter(is_wanted));
    unavailable.retain(|partition| !bounds.contains_key(partition));

    let (asked, backwards) = search.ranges(cluster, &bounds).await?;
    let text = search.text.as_deref().map(regex::escape);
    let step = Step {
        cluster,
        search,
        text: text.as_deref().map(Regex::new).transpose()?,
        backwards,
        fetch_bytes: (ROUND_BYTES / asked.len().max(1)).clamp(FETCH_BYTES.start, FETCH_BYTES.end),
        shown_bytes,
        deadline: monotonic() + STEP_TIME,
    };
    let scan = async |(&partition, range): (&i32, &Range<Offset>)| {
        anyhow::Ok((partition, step.scan(partition, range.clone()).await?))
    };
    let mut runs = stream::iter(&asked).map(scan).buffered(FETCHES_MAX);
    let (mut records, mut left) = (Vec::new(), BTreeMap::new());
    while let Some((partition, run)) = runs.try_next().await? {
        match run.left {
            Some(range) => drop(left.insert(partition, range)),
            None => unavailable.push(partition),
        }
        records = step.merge(records, run.found);
        // Those that do not fit are found again by the next step.
        for Found { place, .. } in records.drain(records.len().min(PAGE_RECORDS)..) {
            left.entry(place.0).and_modify(|left| match backwards {
                true => left.end = left.end.max(place.1 + 1),
                false => left.start = left.start.min(place.1),
            });
        }
    }

    let length = |range: &Range<Offset>| range.end.since(range.start);
    let scanned = (left.iter()).map(|(at, left)| length(&asked[at]) - length(left));
    let scanned = scanned.sum();
    left.retain(|_, range| !range.is_empty());
    Ok(Finds {
        records,
        scanned,
        rest: (!left.is_empty()).then_some(Scope::Rest {
            ranges: left,
            backwards,
        }),
        ends: bounds.iter().map(|(&at, range)| (at, range.end)).collect(),
        unavailable,
    })
}

impl Search {
    /// What is to be read of `bounds`, and whether backwards.
    async fn ranges(
        &self,
        cluster: &Cluster,
        bounds: &BTreeMap<i32, Range<Offset>>,
    ) -> Result<(BTreeMap<i32, Range<Offset>>, bool)> {
        let within = |wanted: &dyn Fn(i32) -> Option<Range<Offset>>| {
            let ranges = bounds.iter().filter_map(|(&partition, held)| {
                let wanted = wanted(partition)?;
                let range = wanted.start.max(held.start)..wanted.end.min(held.end);
                (!range.is_empty()).then_some((partition, range))
            });
            ranges.collect()
        };
        Ok(match &self.scope {
            Scope::Since(ends) => {
                let since = |at| Some(ends.get(&at).copied().unwrap_or_default()..Offset::MAX);
                (within(&since), true)
            }
            Scope::From(position) => {
                let position = position.parse::<Position>().map_err(Error::msg)?;
                let online = Vec::from_iter(bounds.keys().copied());
                let starts = cluster
                    .offsets_in(&self.topic, &online, position, Isolation::ReadCommitted)
                    .await?;
                let from = |at: i32| Some(*starts.get(&at)?..Offset::MAX);
                (within(&from), false)
            }
            Scope::Rest { ranges, backwards } => {
                (within(&|at| ranges.get(&at).cloned()), *backwards)
            }
        })
    }
}

impl Step<'_> {
    async fn scan(&self, partition: i32, mut left: Range<Offset>) -> Result<Run> {
        let id = TopicPartition::new(&self.search.topic, partition);
        let mut found = Vec::new();
        // A log can only be read forwards, so going back means guessing how far one fetch reaches.
        let is_filtered =
            self.search.key.is_some() || self.search.header.is_some() || self.text.is_some();
        let mut reach = match is_filtered {
            true => (self.fetch_bytes / RECORD_BYTES_GUESS) as u64,
            false => PAGE_RECORDS as u64,
        };
        loop {
            let from = match self.backwards {
                true => Offset(left.end.0.saturating_sub(reach)).max(left.start),
                false => left.start,
            };
            let bytes_max = self.fetch_bytes as i32;
            let fetch = (self.cluster).fetch(&id, from, bytes_max, Isolation::ReadCommitted);
            let fetched = match fetch.await {
                Ok(Some(fetched)) if fetched.next_offset() > from => fetched,
                Ok(_) => return Ok(Run { found, left: None }),
                Err(error) if error.is_offline() => return Ok(Run { found, left: None }),
                // Retention has just moved the start, as the next step will see.
                Err(error) if error.code() == Some(ErrorCode::OffsetOutOfRange) => break,
                Err(error) => return Err(error.into()),
            };
            let mut read = from..fetched.next_offset().min(left.end);
            reach = self.reach_of(&fetched);
            if self.backwards {
                if read.end < left.end {
                    reach = reach.min(left.end.since(read.end));
                    continue;
                }
                // The first batch comes whole, and would otherwise be fetched again and again.
                let first = fetched.batches[0].header().base_offset();
                read.start = first.clamp(left.start, from);
            }
            self.sift(&fetched, &read, &mut found)
                .with_context(|| format!("{id} is damaged after offset {from}"))?;
            let last = found.get(PAGE_RECORDS - 1).map(|it| it.place.1);
            match self.backwards {
                true => left.end = last.unwrap_or(read.start),
                false => left.start = last.map_or(read.end, |last| last + 1),
            }
            if last.is_some() || left.is_empty() || monotonic() >= self.deadline {
                break;
            }
        }
        let left = Some(left);
        Ok(Run { found, left })
    }

    /// How many offsets a fetch is likely to cover, if its records are like these.
    fn reach_of(&self, fetched: &Fetched) -> u64 {
        let headers = || fetched.batches.iter().map(Batch::header);
        let offsets: u64 = headers().map(|header| header.offset_count()).sum();
        let bytes: usize = headers().map(|header| header.size()).sum();
        (offsets.saturating_mul(self.fetch_bytes as u64 * 3 / 4) / bytes as u64).max(1)
    }

    /// Adds the matches among `offsets` to `found`, until that is a page.
    fn sift(
        &self,
        fetched: &Fetched,
        offsets: &Range<Offset>,
        found: &mut Vec<Found>,
    ) -> Result<()> {
        let is_wanted = |batch: &&Batch| batch.header().base_offset() < offsets.end;
        let mut batches = Vec::from_iter(fetched.visible().filter(is_wanted));
        if self.backwards {
            batches.reverse();
        }
        for batch in batches {
            let room = PAGE_RECORDS - found.len();
            if room == 0 {
                break;
            }
            let _turn = UNPACKING.lock();
            let (records, mut nearest) = (batch.records()?, VecDeque::new());
            for record in records.iter() {
                let record = record?;
                if offsets.contains(&record.offset) && self.matches(&record) {
                    match self.backwards {
                        true => nearest.push_front(record),
                        false => nearest.push_back(record),
                    }
                    nearest.truncate(room);
                }
            }
            found.extend(nearest.iter().map(|it| self.show(fetched.partition, it)));
        }
        Ok(())
    }

    fn matches(&self, record: &Record) -> bool {
        let has_header = |(name, value): &(String, String)| {
            let mut headers = record.headers();
            headers.any(|it| it.key == name.as_bytes() && it.value == Some(value.as_bytes()))
        };
        (self.search.key.as_ref()).is_none_or(|key| record.key == Some(key.as_bytes()))
            && self.search.header.as_ref().is_none_or(has_header)
            && (self.text.as_ref()).is_none_or(|it| it.is_match(record.value.unwrap_or_default()))
    }

    fn show(&self, partition: i32, record: &Record) -> Found {
        let (line, is_clipped) =
            JsonLine::beginning(&self.search.topic, partition, record, self.shown_bytes);
        Found {
            line,
            key_bytes: record.key.map_or(0, <[u8]>::len),
            value_bytes: record.value.map_or(0, <[u8]>::len),
            is_clipped,
            place: (partition, record.offset),
        }
    }

    /// Keeps the order of each, whatever the producers' clocks said.
    fn merge(&self, these: Vec<Found>, those: Vec<Found>) -> Vec<Found> {
        let (mut merged, mut those) = (Vec::new(), those.into_iter().peekable());
        for this in these {
            let goes_first = |that: &Found| match self.backwards {
                true => that.line.time() > this.line.time(),
                false => that.line.time() < this.line.time(),
            };
            while let Some(that) = those.next_if(goes_first) {
                merged.push(that);
            }
            merged.push(this);
        }
        merged.extend(those);
        merged
    }
}
