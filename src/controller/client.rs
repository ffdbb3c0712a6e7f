//! The way to the controller, with a typed method for each kind of request.

use super::Quorum;
use super::consensus::Unagreed;
use super::request::{Batch, ConfigChange, CreatedTopic, DeletedTopic, NewBroker, NewPartitions};
use super::request::{NewTopic, Reply, Request, TopicRef};
use crate::client::local::{Caller, Stopped};
use crate::metadata::BrokerEpoch;
use crate::types::Refusal;

/// Each method gives an outcome for each item, in their order. By then what succeeded is durable,
/// and in this node's image.
#[derive(Clone)]
pub struct Client(pub(super) Caller<Batch>);

impl Client {
    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Vec<Result<CreatedTopic, Refusal>> {
        let created = |reply| match reply {
            Reply::Created(topic) => topic,
            other => mismatched(&other),
        };
        (self.call(topics, Request::CreateTopic, validate_only, created)).await
    }

    pub async fn add_partitions(
        &self,
        topics: Vec<NewPartitions>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        (self.call(topics, Request::AddPartitions, validate_only, drop)).await
    }

    pub async fn delete_topics(&self, topics: Vec<TopicRef>) -> Vec<Result<DeletedTopic, Refusal>> {
        let deleted = |reply| match reply {
            Reply::Deleted(topic) => topic,
            other => mismatched(&other),
        };
        (self.call(topics, Request::DeleteTopic, false, deleted)).await
    }

    pub async fn alter_configs(
        &self,
        changes: Vec<ConfigChange>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        (self.call(changes, Request::AlterConfigs, validate_only, drop)).await
    }

    pub async fn describe_quorum(&self) -> Result<Quorum, Refusal> {
        let quorum = |reply| match reply {
            Reply::Quorum(quorum) => quorum,
            other => mismatched(&other),
        };
        let outcomes = self.call(vec![()], |()| Request::DescribeQuorum, false, quorum);
        outcomes.await.remove(0)
    }

    pub(super) async fn register(&self, broker: NewBroker) -> Result<BrokerEpoch, Refusal> {
        let epoch = |reply| match reply {
            Reply::Registered(epoch) => epoch,
            other => mismatched(&other),
        };
        let outcomes = self.call(vec![broker], Request::Register, false, epoch);
        outcomes.await.remove(0)
    }

    async fn call<T, U>(
        &self,
        items: Vec<T>,
        request: fn(T) -> Request,
        validate_only: bool,
        answer: fn(Reply) -> U,
    ) -> Vec<Result<U, Refusal>> {
        let count = items.len();
        let batch = Batch {
            requests: items.into_iter().map(request).collect(),
            validate_only,
        };
        let outcomes = match self.0.call(batch).await {
            Ok(outcomes) => outcomes.0,
            Err(Stopped) => vec![Err(Unagreed::Interrupted.into()); count],
        };
        let outcomes = outcomes.into_iter();
        outcomes.map(|outcome| outcome.map(answer)).collect()
    }
}

fn mismatched(reply: &Reply) -> ! {
    unreachable!("the controller answered another kind of request: {reply:?}")
}
