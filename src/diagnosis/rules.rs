//! Which findings apply to a group.

use std::collections::BTreeMap;
use std::time::Duration;

use super::watch::Trail;
use super::{Finding, Member, Oldest, Partition, Snapshot, Split, TopicPartition, Watch};

/// Unread records are at risk once they have used up this much of a retention limit.
const RETENTION_SHARE: f64 = 0.8;

/// An owner that commits nothing at all may just commit rarely, as Kafka Streams does every 30 s.
/// So its records must have waited this many windows.
const QUIET_WINDOWS: u32 = 3;

/// How long a static member may be taken to be restarting, if its broker does not say.
const RESTART_MAX: Duration = Duration::from_mins(5);

/// Explains a group as it is in `now`, the snapshot taken after `watch`. The gravest comes first.
pub fn findings(now: &Snapshot, watch: &Watch) -> Vec<Finding> {
    let case = Case::new(now, watch);
    let duels = now.group.notes.iter().flat_map(|notes| &notes.duels);
    let mut findings = Vec::new();
    findings.extend(case.offline());
    findings.extend(case.deleted());
    findings.extend(case.past_end());
    findings.extend(case.expiring());
    findings.extend(case.unattended());
    findings.extend(duels.cloned().map(Finding::InstanceFenced));
    findings.extend(case.stuck());
    findings.extend(case.split());
    findings.extend(case.pace());
    findings.extend(case.idle_members());
    findings
}

/// A partition whose backlog outlasted the watch.
struct Backlog<'a> {
    id: &'a TopicPartition,
    partition: &'a Partition,
    trail: &'a Trail,
    lag: u64,
    age: Option<Duration>,
}

/// The backlogs of one member, or those that have no owner.
#[derive(Default)]
struct Desk<'a> {
    owner: Option<&'a Member>,
    backlogs: Vec<Backlog<'a>>,
}

impl Desk<'_> {
    /// A consumer works through what it fetched from one partition before it turns to the next.
    /// While it is busy with one backlog, the others are waiting rather than stuck.
    fn is_busy(&self) -> bool {
        self.backlogs.iter().any(|b| b.trail.has_moved())
    }
}

struct Case<'a> {
    now: &'a Snapshot,
    watch: &'a Watch,
    desks: Vec<Desk<'a>>,
}

impl<'a> Case<'a> {
    fn new(now: &'a Snapshot, watch: &'a Watch) -> Self {
        let owners = now.group.owners();
        let mut desks = BTreeMap::<_, Desk>::new();
        for (id, trail) in watch.trails.iter().filter(|(_, trail)| trail.is_behind()) {
            let Some(partition) = now.partitions.get(id).filter(|p| p.lag() != Some(0)) else {
                continue;
            };
            let owner = owners.get(id).copied();
            let desk = desks
                .entry(owner.map(|m| &m.process.member_id))
                .or_default();
            desk.owner = owner;
            desk.backlogs.push(Backlog {
                id,
                partition,
                trail,
                lag: partition.lag().unwrap_or(0),
                age: partition.lag_time(now.at),
            });
        }
        let desks = desks.into_values().collect();
        Self { now, watch, desks }
    }

    fn backlogs(&self) -> impl Iterator<Item = &Backlog<'a>> {
        self.desks.iter().flat_map(|desk| &desk.backlogs)
    }

    fn offline(&self) -> Option<Finding> {
        let partitions = Vec::from_iter(self.now.offline.keys().cloned());
        (!partitions.is_empty()).then_some(Finding::Offline { partitions })
    }

    fn deleted(&self) -> Option<Finding> {
        let lost = self.now.partitions.iter().filter_map(|(id, partition)| {
            let records = partition.start.since(partition.committed?);
            (records > 0).then(|| (id.clone(), records))
        });
        let (partitions, records): (Vec<_>, Vec<_>) = lost.unzip();
        (!partitions.is_empty()).then(|| Finding::UnreadDeleted {
            partitions,
            records: total(records),
        })
    }

    fn past_end(&self) -> Option<Finding> {
        let past = (self.now.partitions.iter()).filter(|(_, p)| p.committed > Some(p.end));
        let partitions = Vec::from_iter(past.map(|(id, _)| id.clone()));
        (!partitions.is_empty()).then_some(Finding::CommitPastEnd { partitions })
    }

    fn expiring(&self) -> Option<Finding> {
        let (mut partitions, mut soonest) = (Vec::new(), None::<Duration>);
        for backlog in self.backlogs() {
            let Partition {
                retention, oldest, ..
            } = *backlog.partition;
            let left = (retention.time.zip(backlog.age))
                .filter(|&(limit, age)| age >= limit.mul_f64(RETENTION_SHARE))
                .map(|(limit, age)| limit.saturating_sub(age));
            let fills = matches!((retention.bytes, oldest), (Some(limit), Oldest::Found { bytes_per_offset, .. })
                if backlog.lag as f64 * bytes_per_offset >= limit as f64 * RETENTION_SHARE);
            if left.is_some() || fills {
                partitions.push(backlog.id.clone());
                soonest = soonest.into_iter().chain(left).min();
            }
        }
        partitions.sort();
        (!partitions.is_empty()).then(|| Finding::RetentionNear {
            partitions,
            seconds_left: soonest.map(|left| left.as_secs()),
        })
    }

    fn unattended(&self) -> Option<Finding> {
        // Consumers that assign partitions to themselves commit without being members.
        let attended = !self.now.group.members.is_empty()
            || !self.watch.members.is_empty()
            || self.watch.trails.values().any(Trail::has_moved)
            || (!self.now.group.has_consumers() && self.watch.window.is_zero());
        let arriving = (self.backlogs()).any(|b| b.partition.has_recent || b.trail.has_grown());
        (arriving && !attended).then(|| Finding::NoMembers {
            lag: total(self.now.partitions.values().filter_map(Partition::lag)),
        })
    }

    fn stuck(&self) -> impl Iterator<Item = Finding> {
        let idle = self.desks.iter().filter(|desk| !desk.is_busy());
        idle.filter_map(|desk| {
            let owner = desk.owner?;
            let mut trails = (owner.partitions.iter()).filter_map(|id| self.watch.trails.get(id));
            let commits_others = trails.any(Trail::has_moved);
            let patience = self.patience(owner, commits_others)?;
            let stuck = Vec::from_iter(desk.backlogs.iter().filter(|backlog| {
                match backlog.partition.committed {
                    Some(_) => (backlog.age).is_none_or(|age| age.is_zero() || age >= patience),
                    // Only what arrived early in the watch is surely its to read, and overdue.
                    None => commits_others && backlog.trail.grew_by_thirds()[0],
                }
            }));
            Some(Finding::Stuck {
                offset: stuck.first()?.partition.committed,
                partitions: stuck.iter().map(|backlog| backlog.id.clone()).collect(),
                owner: owner.process.clone(),
                commits_others,
                watched_seconds: self.watch.elapsed().as_secs(),
            })
        })
    }

    /// How long a record must have waited for `owner` to be blamed. `None` if it is new or not
    /// alive: a member stays listed until its session lapses, which static ones use to restart.
    fn patience(&self, owner: &Member, commits_others: bool) -> Option<Duration> {
        let (id, window) = (&owner.process.member_id, self.watch.window);
        let notes = self.now.group.notes.as_ref();
        let silence = notes.and_then(|notes| notes.silence_ms.get(id));
        match silence.map(|&millis| Duration::from_millis(millis)) {
            _ if !self.watch.members.contains(id) || window.is_zero() => None,
            _ if commits_others => Some(Duration::ZERO),
            Some(silence) if silence >= window => None,
            None if owner.process.instance_id.is_some() => Some(RESTART_MAX),
            _ => Some(window * QUIET_WINDOWS),
        }
    }

    /// Each owner is judged alone, since one's spare speed does not help another.
    fn pace(&self) -> Option<Finding> {
        let mut losing = Vec::new();
        let (mut produced, mut consumed, mut lag, mut longest) = (0.0, 0.0, 0u64, None::<f64>);
        for desk in self.desks.iter().filter(|desk| desk.is_busy()) {
            let backlogs = || desk.backlogs.iter();
            let arriving: f64 = backlogs().map(|b| b.trail.production(b.lag, b.age)).sum();
            let leaving: f64 = backlogs().map(|b| b.trail.consumption()).sum();
            let waiting = total(backlogs().map(|b| b.lag));
            if leaving > arriving {
                lag = lag.saturating_add(waiting);
                let seconds = waiting as f64 / (leaving - arriving);
                longest = Some(seconds.max(longest.unwrap_or(0.0)));
            } else if arriving > 0.0 {
                losing.extend(backlogs().map(|b| b.id.clone()));
                produced += arriving;
                consumed += leaving;
            }
        }
        losing.sort();
        if losing.is_empty() {
            let seconds = longest?.ceil() as u64;
            return Some(Finding::CatchingUp { lag, seconds });
        }
        Some(Finding::FallingBehind {
            partitions: losing,
            produced_per_second: produced,
            consumed_per_second: consumed,
        })
    }

    fn split(&self) -> Option<Finding> {
        let group = Some(&self.now.group).filter(|group| group.has_settled_consumers())?;
        let members = group.members.iter().map(|member| {
            let topics = member.topics.iter().map(String::as_str);
            (member.process.clone(), topics.collect())
        });
        Split::among(members).map(Finding::SubscriptionsDiffer)
    }

    fn idle_members(&self) -> Option<Finding> {
        let group = Some(&self.now.group).filter(|group| group.has_settled_consumers())?;
        let topics = group.topics();
        let mut sizes = BTreeMap::<&str, usize>::new();
        let all = self.now.partitions.keys().chain(self.now.offline.keys());
        for id in all.filter(|id| topics.contains(&*id.topic)) {
            *sizes.entry(&id.topic).or_default() += 1;
        }
        // The range assignor deals out each topic by itself, from the same first member.
        let partitions = match group.assignor.as_str() {
            "range" => sizes.into_values().max().unwrap_or(0),
            _ => sizes.into_values().sum(),
        };
        let idle = group.members.iter().filter(|m| m.partitions.is_empty());
        let idle = Vec::from_iter(idle.map(|member| member.process.clone()));
        let members = group.members.len();
        (members > partitions && !idle.is_empty()).then_some(Finding::IdleMembers {
            members,
            partitions,
            idle,
        })
    }
}

fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
