//! Fetch sessions (KIP-227): the partitions that a consumer last asked for, so that requests and
//! responses need name only those that changed.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::env::{Lease, Share};
use crate::metadata::NAME_BYTES_MAX;
use crate::replica::Offsets;
use crate::types::{ErrorCode, LeaderEpoch, Offset, TopicId};

/// The request asks for a new session.
const EPOCH_INITIAL: i32 = 0;
/// The request wants none.
const EPOCH_FINAL: i32 = -1;
const NO_SESSION: i32 = 0;

/// A session unused for this long gives way to a new one.
const STALE_AFTER: Duration = Duration::from_secs(120);

/// A fetch of this many partitions is parked without being counted.
const PARKED_PARTITIONS_FREE: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TopicKey {
    Name(StrBytes),
    Id(TopicId),
}

impl TopicKey {
    fn new(name: &str, id: Uuid, version: i16) -> Self {
        match version {
            13.. => Self::Id(TopicId(id)),
            _ => Self::Name(StrBytes::from_string(name.to_owned())),
        }
    }
}

/// Where a consumer stands in one partition.
pub struct Position {
    pub topic: TopicKey,
    pub index: i32,
    pub from: Option<Offset>,
    pub bytes_max: u64,
    pub current_epoch: Option<LeaderEpoch>,
    pub last_fetched_epoch: Option<LeaderEpoch>,
    /// The log start, last stable offset and high watermark that it was last sent.
    told: Option<[Offset; 3]>,
}

impl Position {
    /// Notes what the consumer is about to hear, `None` being an error, and says if that is news.
    pub fn tell(&mut self, offsets: Option<Offsets>) -> bool {
        let now =
            offsets.map(|offsets| [offsets.start, offsets.last_stable, offsets.high_watermark]);
        now.is_none() | (std::mem::replace(&mut self.told, now) != now)
    }

    fn key(&self) -> (TopicKey, i32) {
        (self.topic.clone(), self.index)
    }
}

/// A session, out of the cache while one fetch uses it. If that fetch is abandoned, so is the
/// session: its consumer never heard what it remembers telling.
pub struct Session {
    /// In the order in which they are served.
    pub positions: Vec<Position>,
    /// Whether the response leaves out partitions with nothing new.
    pub incremental: bool,
    id: Option<i32>,
    /// The epoch of the next request; `None` for a fetch that wants no session.
    epoch: Option<i32>,
    by_id: bool,
    used: Instant,
}

pub struct FetchSessions {
    cache: Mutex<Cache>,
    /// In partitions.
    parked: Share,
}

/// Leave for a fetch to wait.
pub(super) struct Parking {
    _lease: Option<Lease>,
}

struct Cache {
    slots: usize,
    partitions_max: usize,
    sessions: HashMap<i32, Session>,
    partitions: usize,
    /// No session was last used before this, so that a full cache is not searched for each fetch.
    oldest_use: Option<Instant>,
    random: fastrand::Rng,
}

impl FetchSessions {
    /// `seed` makes it unlikely that an id from before a restart is given out again.
    pub fn new(slots: usize, partitions_max: usize, seed: u64) -> Self {
        Self {
            cache: Mutex::new(Cache {
                slots,
                partitions_max,
                sessions: HashMap::default(),
                partitions: 0,
                oldest_use: None,
                random: fastrand::Rng::with_seed(seed),
            }),
            parked: Share::new(partitions_max),
        }
    }

    /// `None` if too many partitions are being waited on already.
    pub(super) fn park(&self, partitions: usize) -> Option<Parking> {
        let _lease = match partitions {
            ..=PARKED_PARTITIONS_FREE => None,
            _ => Some(self.parked.try_lease(partitions)?),
        };
        Some(Parking { _lease })
    }

    /// The session that `request` continues or begins, with its changes applied.
    pub(super) fn open(
        &self,
        request: &FetchRequest,
        version: i16,
        now: Instant,
    ) -> Result<Session, ErrorCode> {
        let (id, epoch, by_id) = (request.session_id, request.session_epoch, version >= 13);
        let mut session = if let EPOCH_INITIAL | EPOCH_FINAL = epoch {
            if id != NO_SESSION {
                self.cache.lock().take(id);
            }
            Session {
                positions: Vec::new(),
                incremental: false,
                id: None,
                epoch: (epoch == EPOCH_INITIAL).then_some(1),
                by_id,
                used: now,
            }
        } else {
            let mut cache = self.cache.lock();
            match cache.sessions.get(&id) {
                None => return Err(ErrorCode::FetchSessionIdNotFound),
                Some(s) if s.epoch != Some(epoch) => {
                    return Err(ErrorCode::InvalidFetchSessionEpoch);
                }
                Some(s) if s.by_id != by_id => return Err(ErrorCode::FetchSessionTopicIdError),
                Some(_) => {}
            }
            Session {
                incremental: true,
                epoch: Some(epoch.checked_add(1).unwrap_or(1)),
                ..cache.take(id).expect("just seen")
            }
        };
        session.apply(request, version);
        Ok(session)
    }

    /// Keeps a session if there is room, and returns the id for the response. The partitions after
    /// `last_served` go first next time, so that none starves.
    pub(super) fn close(
        &self,
        mut session: Session,
        last_served: Option<usize>,
        now: Instant,
    ) -> i32 {
        let is_oversized = |position: &Position| matches!(&position.topic, TopicKey::Name(name) if name.len() > NAME_BYTES_MAX);
        if session.epoch.is_none()
            || session.positions.is_empty()
            || session.positions.iter().any(is_oversized)
        {
            return NO_SESSION;
        }
        session
            .positions
            .rotate_left(last_served.map_or(0, |at| at + 1));
        session.used = now;
        let mut cache = self.cache.lock();
        if !cache.has_room_for(&session) {
            cache.drop_stale(now);
            if !cache.has_room_for(&session) {
                return NO_SESSION;
            }
        }
        let id = *session.id.get_or_insert_with(|| cache.random.i32(1..));
        // In the rare case that the id is taken, the other consumer starts a new session.
        cache.take(id);
        cache.partitions += session.positions.len();
        cache.sessions.insert(id, session);
        id
    }
}

impl Cache {
    fn take(&mut self, id: i32) -> Option<Session> {
        let session = self.sessions.remove(&id)?;
        self.partitions -= session.positions.len();
        Some(session)
    }

    fn has_room_for(&self, session: &Session) -> bool {
        self.sessions.len() < self.slots
            && self.partitions + session.positions.len() <= self.partitions_max
    }

    fn drop_stale(&mut self, now: Instant) {
        if self.oldest_use.is_some_and(|used| now - used < STALE_AFTER) {
            return;
        }
        let is_stale = |_: &i32, session: &mut Session| now - session.used >= STALE_AFTER;
        for (_, session) in self.sessions.extract_if(is_stale) {
            self.partitions -= session.positions.len();
        }
        self.oldest_use = self.sessions.values().map(|session| session.used).min();
    }
}

impl Session {
    fn apply(&mut self, request: &FetchRequest, version: i16) {
        if !request.topics.is_empty() {
            let keys = self.positions.iter().map(Position::key);
            let mut places: HashMap<_, usize> = keys.zip(0..).collect();
            for topic in &request.topics {
                let key = TopicKey::new(&topic.topic, topic.topic_id, version);
                for asked in &topic.partitions {
                    let mut position = Position {
                        topic: key.clone(),
                        index: asked.partition,
                        from: Offset::from_wire(asked.fetch_offset),
                        bytes_max: asked.partition_max_bytes.max(0) as u64,
                        current_epoch: LeaderEpoch::from_wire(asked.current_leader_epoch),
                        last_fetched_epoch: LeaderEpoch::from_wire(asked.last_fetched_epoch),
                        told: None,
                    };
                    let at = *places.entry(position.key()).or_insert(self.positions.len());
                    match self.positions.get_mut(at) {
                        Some(known) => {
                            position.told = known.told;
                            *known = position;
                        }
                        None => self.positions.push(position),
                    }
                }
            }
        }
        if self.incremental && !request.forgotten_topics_data.is_empty() {
            let mut forgotten = HashSet::default();
            for topic in &request.forgotten_topics_data {
                let key = TopicKey::new(&topic.topic, topic.topic_id, version);
                forgotten.extend(topic.partitions.iter().map(|index| (key.clone(), *index)));
            }
            self.positions.retain(|p| !forgotten.contains(&p.key()));
        }
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

    use super::*;
    use crate::env::monotonic;

    #[test]
    fn a_full_cache_has_room_as_soon_as_a_session_is_stale() {
        let (sessions, start) = (FetchSessions::new(2, 100, 1), monotonic());
        let topic = FetchTopic::default().with_partitions(vec![FetchPartition::default()]);
        let request = FetchRequest::default()
            .with_session_epoch(EPOCH_INITIAL)
            .with_topics(vec![topic]);
        for (seconds, is_kept) in [
            (0, true),
            (50, true),
            (60, false),
            (119, false),
            (120, true),
            (169, false),
            (170, true),
        ] {
            let now = start + Duration::from_secs(seconds);
            let id = sessions.close(sessions.open(&request, 13, now).unwrap(), None, now);
            assert_eq!(id != NO_SESSION, is_kept, "after {seconds} s");
        }
    }
}
