//! Operations on quotas: list them, change them, and say what is being used.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Admin;
use crate::client::local::Call;
use crate::controller::{self, Controller, QuotaChange};
use crate::env::monotonic;
use crate::metadata::{EntityType, QuotaEntity, QuotaValues};
use crate::peer::{Peers, Service};
use crate::quota::{Status, Throttles, Usage};
use crate::security::Action;
use crate::types::{NodeId, Principal, Refusal};

/// A node that takes longer is left out of a status.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct AskUsage;

impl Call for AskUsage {
    type Reply = Usage;
}

impl Service for AskUsage {
    const NAME: &'static str = "quota-usage";
}

/// Which entities to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct QuotaFilter {
    pub names: BTreeMap<EntityType, NameMatch>,
    /// Whether an entity must have no other types than these.
    pub strict: bool,
}

#[derive(Clone, Debug)]
pub enum NameMatch {
    Exactly(String),
    Default,
    /// The default too.
    Any,
}

pub struct Quotas {
    admin: Admin,
    controller: controller::Client,
    peers: Peers,
    pub throttles: Arc<Throttles>,
}

impl Quotas {
    /// Answers the other nodes' questions from now on.
    pub fn new(controller: &Controller, admin: Admin, throttles: Arc<Throttles>) -> Self {
        let (peers, asked, node) = (controller.peers(), throttles.clone(), admin.node());
        peers.serve(move |AskUsage| std::future::ready(asked.usage(node, monotonic())));
        Self {
            admin,
            controller: controller.client(),
            peers,
            throttles,
        }
    }

    pub fn list(
        &self,
        principal: &Principal,
        filter: &QuotaFilter,
    ) -> Result<Vec<(QuotaEntity, QuotaValues)>, Refusal> {
        (self.admin.authorizer()).check_cluster(principal, Action::DescribeQuotas)?;
        let image = self.admin.image();
        let found = image.quotas().iter().filter(|(it, _)| filter.matches(it));
        Ok(found
            .map(|(it, values)| (it.clone(), values.clone()))
            .collect())
    }

    /// An entity whose change is refused stays as it was.
    pub async fn alter(
        &self,
        principal: &Principal,
        changes: Vec<QuotaChange>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        if let Err(code) = (self.admin.authorizer()).check_cluster(principal, Action::ChangeQuotas)
        {
            return vec![Err(code.into()); changes.len()];
        }
        self.controller.alter_quotas(changes, validate_only).await
    }

    /// Of the whole cluster.
    pub async fn status(&self, principal: &Principal) -> Result<Status, Refusal> {
        (self.admin.authorizer()).check_cluster(principal, Action::DescribeQuotas)?;
        Ok(self.gather().await)
    }

    /// As `status`, for the node's own metrics.
    pub async fn gather(&self) -> Status {
        let mut nodes = BTreeSet::from([self.admin.node()]);
        nodes.extend(self.admin.image().active_brokers().map(|it| it.id()));
        let ask = |node: NodeId| async move {
            (node, self.peers.call(node, AskUsage, PATIENCE).await.ok())
        };
        let answers = join_all(nodes.into_iter().map(ask)).await;
        Status::new(self.throttles.throughput.limit(), answers)
    }
}

impl QuotaFilter {
    fn matches(&self, entity: &QuotaEntity) -> bool {
        let matches = |(kind, wanted): (&EntityType, &NameMatch)| {
            entity.0.get(kind).is_some_and(|name| match wanted {
                NameMatch::Exactly(wanted) => name.is_some() && *name == kind.spell(wanted),
                NameMatch::Default => name.is_none(),
                NameMatch::Any => true,
            })
        };
        self.names.iter().all(matches) && (!self.strict || entity.0.len() == self.names.len())
    }
}
