//! Operations on groups and their offsets. Each answers only with what is committed.

mod inventory;
mod members;
mod offsets;
mod shares;

use std::sync::Arc;
use std::time::Duration;

pub use inventory::GroupSummary;
pub use offsets::ByPartition;

use super::admin::Admin;
use crate::config::Settings;
use crate::controller::Controller;
use crate::coordinator::allowance::Allowance;
use crate::coordinator::group::{GroupShard, Rules};
use crate::coordinator::runtime::{Host, Logs, Runtime, partition_for};
use crate::metadata::{Broker, Image, Topic};
use crate::metrics::GroupMetrics;
use crate::security::{Action, Authorizer};
use crate::types::{ErrorCode, OFFSETS_TOPIC, Principal, Refusal, TRANSACTIONS_TOPIC};

/// Kafka's default for `offsets.commit.timeout.ms`.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);

/// The part of the broker that coordinates groups. Clones are the same part.
#[derive(Clone)]
pub struct Groups {
    admin: Admin,
    runtime: Arc<Runtime<GroupShard>>,
    delivery_memory: Arc<Allowance>,
}

impl Groups {
    pub fn new(
        controller: &Controller,
        admin: Admin,
        logs: Arc<dyn Logs>,
        settings: Arc<Settings>,
        metrics: GroupMetrics,
    ) -> Self {
        let host = Host {
            topic: OFFSETS_TOPIC,
            node: settings.node_id,
            images: controller.images(),
            logs,
            commit_timeout: COMMIT_TIMEOUT,
        };
        let rules = Rules::new(&settings);
        let delivery_memory = rules.delivery_memory.clone();
        let runtime = Arc::new(Runtime::new(host, move |topic: &Topic| {
            GroupShard::new(rules.for_shard(topic.partitions.len()), metrics.clone())
        }));
        Self {
            admin,
            runtime,
            delivery_memory,
        }
    }

    /// Loads the groups that this node coordinates and times their members out, until it is
    /// dropped. Without it, every request is told that its group is loading.
    pub async fn run(&self) {
        self.runtime.run().await;
    }

    fn authorizer(&self) -> &Authorizer {
        self.admin.authorizer()
    }

    /// The coordinators over an internal topic. Creates it if this is its first use, and waits for
    /// that: a client that was refused would back off for longer than it takes.
    pub async fn directory(&self, name: &str) -> Result<Directory, Refusal> {
        match self.admin.internal_topic(name).await {
            Ok(topic) => Ok(Directory {
                authorizer: self.authorizer().clone(),
                topic,
                image: self.admin.image(),
            }),
            Err(refusal) => {
                tracing::warn!("cannot create {name}: {refusal}");
                Err(Refusal {
                    code: ErrorCode::CoordinatorNotAvailable,
                    ..refusal
                })
            }
        }
    }
}

/// Which node coordinates which group, or which transactional id.
pub struct Directory {
    authorizer: Authorizer,
    topic: Arc<Topic>,
    image: Arc<Image>,
}

impl Directory {
    pub fn coordinator(&self, principal: &Principal, key: &str) -> Result<&Broker, ErrorCode> {
        let action = match &*self.topic.name {
            TRANSACTIONS_TOPIC => Action::DescribeTransaction,
            _ => Action::DescribeGroup,
        };
        self.authorizer.check(principal, action, key)?;
        let leader = partition_for(key, &self.topic.partitions).and_then(|it| it.leader);
        let broker = leader.and_then(|leader| self.image.broker(leader));
        Ok(broker.ok_or(ErrorCode::CoordinatorNotAvailable)?)
    }
}
