//! The settings and fixed bounds that groups live by.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::consumer::Kind;
use crate::config::{ConsumerGroups, GroupConfig, Settings};
use crate::coordinator::allowance::Allowance;
use crate::metadata::Image;

/// The longest group id, instance id, protocol type or protocol name. A group's id is repeated in
/// every offset record, so a long one would let a small request write a great deal.
pub const NAME_BYTES_MAX: usize = 1024;

/// A member id that we make: a name, a dash and a UUID.
pub const MEMBER_ID_BYTES_MAX: usize = NAME_BYTES_MAX + 37;

/// A subscription's regular expression.
pub const PATTERN_BYTES_MAX: usize = 16 << 10;

/// About what a member takes in memory, beside its names, metadata and partitions.
pub const MEMBER_BYTES: usize = 1024;

/// Members of one group, and again member ids that were handed out but not used yet.
pub const MEMBERS_MAX: usize = 20_000;

/// Protocols that one member may offer.
pub const PROTOCOLS_MAX: usize = 64;

/// The ids and subscriptions of a classic group's members, and again their assignments. Both go
/// into one record.
pub const GROUP_BYTES_MAX: usize = 16 << 20;

/// The records of one OffsetCommit.
pub const COMMIT_BYTES_MAX: usize = 32 << 20;

#[derive(Clone, Debug)]
pub struct Rules {
    pub session_timeout: RangeInclusive<Duration>,
    /// `group.initial.rebalance.delay.ms`, if it was set.
    pub initial_rebalance_delay: Option<Duration>,
    pub members_max: usize,
    /// Groups in one shard.
    pub groups_max: usize,
    pub offset_metadata_max: usize,
    pub offsets_retention: Duration,
    pub offsets_retention_check_interval: Duration,
    pub problem_delay: Duration,
    /// For members, and shared with the node's other shards.
    pub memory: Arc<Allowance>,
    /// For committed offsets, likewise.
    pub offset_memory: Arc<Allowance>,
    /// For the ledgers of share groups. The leaders of their partitions use it too.
    pub delivery_memory: Arc<Allowance>,
    settings: Arc<Settings>,
}

impl Rules {
    /// For a whole node.
    pub fn new(settings: &Arc<Settings>) -> Self {
        Self {
            session_timeout: settings.group_min_session_timeout
                ..=settings.group_max_session_timeout,
            initial_rebalance_delay: settings.group_initial_rebalance_delay,
            members_max: settings.group_max_size,
            groups_max: settings.memory.groups(),
            offset_metadata_max: settings.offset_metadata_max_bytes,
            offsets_retention: settings.offsets_retention,
            offsets_retention_check_interval: settings.offsets_retention_check_interval,
            problem_delay: settings.group_problem_delay,
            memory: Allowance::new("the members of groups", settings.memory.member_bytes()),
            offset_memory: Allowance::new("committed offsets", settings.memory.offset_bytes()),
            delivery_memory: Allowance::new(
                "the unfinished records of share groups",
                settings.memory.delivery_bytes(),
            ),
            settings: settings.clone(),
        }
    }

    /// For one of the node's shards, which are this many at most.
    pub fn for_shard(&self, shards: usize) -> Self {
        Self {
            groups_max: self.groups_max.div_ceil(shards),
            ..self.clone()
        }
    }

    pub(super) fn consumer(&self) -> &ConsumerGroups {
        &self.settings.consumer_groups
    }

    pub(super) fn members_max_of(&self, kind: Kind) -> usize {
        MEMBERS_MAX.min(match kind {
            Kind::Consumer => self.consumer().max_size,
            Kind::Share => self.settings.share_groups.max_size,
        })
    }
}

/// What a group may know of the world outside it.
pub struct Context<'a> {
    pub rules: &'a Rules,
    pub image: &'a Image,
}

impl<'a> Context<'a> {
    pub fn new(rules: &'a Rules, image: &'a Image) -> Self {
        Self { rules, image }
    }

    pub(super) fn config(&self, group: &str, kind: Kind) -> GroupConfig {
        let defaults = match kind {
            Kind::Consumer => &self.rules.settings.group_defaults,
            Kind::Share => &self.rules.settings.share_group_defaults,
        };
        defaults.resolve(self.image.group_overrides(group))
    }
}
