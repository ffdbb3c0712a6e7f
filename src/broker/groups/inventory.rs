//! Groups as an operator sees them.

use super::Groups;
use crate::coordinator::group::classic::Description;
use crate::coordinator::group::{GroupShard, Listing, TopicOffsets, consumer, share};
use crate::coordinator::runtime::Step;
use crate::diagnosis::{Notes, Problem};
use crate::env::wall_clock;
use crate::metadata::acl::ResourceType;
use crate::security::{Action, Denials};
use crate::types::{ErrorCode, Principal, Refusal};

/// One group, for metrics.
#[derive(Debug)]
pub struct GroupSummary {
    pub group: Listing,
    pub offsets: Vec<TopicOffsets>,
    /// What a share group has in place of offsets.
    pub ledgers: Vec<share::Summary>,
    /// Those that have lasted for `klamm.group.problem.delay.ms`.
    pub problems: Vec<Problem>,
}

impl Groups {
    /// The groups that this node coordinates, and the principal may see, shard by shard.
    pub async fn list(&self, principal: &Principal) -> Vec<Result<Vec<Listing>, ErrorCode>> {
        let shards = (self.runtime).read_all(|shard| shard.list().collect::<Vec<_>>());
        let is_visible = |group: &Listing| {
            self.authorizer()
                .allows(principal, Action::ListGroup, &group.id)
        };
        let mut shards = shards.await;
        for groups in shards.iter_mut().flatten() {
            groups.retain(is_visible);
        }
        shards
    }

    /// Answers for each group in turn.
    pub async fn describe(
        &self,
        principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<Description, ErrorCode>> {
        let describe = |shard: &mut GroupShard, group: &str, _: &mut Step| shard.describe(group);
        (self.call_each(principal, Action::DescribeGroup, groups, describe)).await
    }

    /// As [`Self::describe`], for groups of the consumer protocol.
    pub async fn describe_consumers(
        &self,
        principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<consumer::Description, Refusal>> {
        self.describe_visibly(principal, groups, GroupShard::describe_consumer)
            .await
    }

    /// Each group as `describe` has it, and as the principal may see it.
    pub(super) async fn describe_visibly(
        &self,
        principal: &Principal,
        groups: &[&str],
        describe: fn(&GroupShard, &str) -> Result<consumer::Description, Refusal>,
    ) -> Vec<Result<consumer::Description, Refusal>> {
        let describe =
            |shard: &mut GroupShard, group: &str, _: &mut Step| Ok(describe(shard, group));
        let described = (self.call_each(principal, Action::DescribeGroup, groups, describe)).await;
        let shown = described.into_iter().map(|it| self.show(principal, it??));
        shown.collect()
    }

    /// Refuses a group that is assigned a topic which the principal may not see, but merely hides
    /// one that only a pattern matches.
    fn show(
        &self,
        principal: &Principal,
        mut group: consumer::Description,
    ) -> Result<consumer::Description, Refusal> {
        let authorizer = self.authorizer();
        for member in group.members.iter_mut().filter(|_| authorizer.is_on()) {
            let subscription = &member.profile.subscription;
            let is_named =
                |name: &str| subscription.pattern.is_none() || subscription.has_name(name);
            for topics in [&mut member.assignment, &mut member.target] {
                for topic in topics.iter().filter(|it| is_named(&it.name)) {
                    authorizer.check(principal, Action::DescribeTopic, &topic.name)?;
                }
                topics.retain(|it| authorizer.allows(principal, Action::DescribeTopic, &it.name));
            }
        }
        Ok(group)
    }

    /// What only their coordinator knows, for each group in turn.
    pub async fn notes(
        &self,
        principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<Notes, ErrorCode>> {
        let notes =
            |shard: &mut GroupShard, group: &str, step: &mut Step| Ok(shard.notes(group, step.now));
        (self.call_each(principal, Action::DescribeGroup, groups, notes)).await
    }

    /// Answers for each group in turn. Only a group without members is deleted.
    pub async fn delete(
        &self,
        principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<(), ErrorCode>> {
        (self.call_each(principal, Action::DeleteGroup, groups, GroupShard::delete)).await
    }

    /// Runs `operation` on each group to which the principal may do `action`.
    pub(super) async fn call_each<T>(
        &self,
        principal: &Principal,
        action: Action,
        groups: &[&str],
        operation: impl Fn(&mut GroupShard, &str, &mut Step) -> Result<T, ErrorCode>,
    ) -> Vec<Result<T, ErrorCode>> {
        let mut groups = groups.to_vec();
        let denials = Denials::sift(&mut groups, |id| {
            self.authorizer().check(principal, action, id)
        });
        denials.among(self.runtime.call_each(&groups, operation).await)
    }

    /// What the principal may do to a group, with a bit for each of Kafka's ACL operations.
    pub fn operations(&self, principal: &Principal, group: &str) -> i32 {
        (self.authorizer()).operations(principal, ResourceType::Group, group)
    }

    /// The groups that this node coordinates, as they are this instant. It waits for nothing, and
    /// so leaves out shards that are loading.
    pub fn summary(&self) -> Vec<GroupSummary> {
        let mut summaries = Vec::new();
        self.runtime.inspect(|shard| {
            let groups = shard.summarize();
            summaries.extend(groups.map(|(group, offsets)| GroupSummary {
                problems: shard.problems(&group.id),
                ledgers: shard.ledgers(&group.id, wall_clock()),
                group,
                offsets,
            }));
        });
        summaries
    }
}
