//! A node as AddRaftVoter and RemoveRaftVoter name it.

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::api::Context;
use crate::broker::admin::Admin;
use crate::security::Action;
use crate::types::{ErrorCode, NodeId, Refusal};

pub struct Voter {
    pub cluster_id: Option<StrBytes>,
    pub node: NodeId,
    /// Nil stands for the one that the node has.
    pub directory: Uuid,
}

impl Voter {
    pub async fn set_votes(&self, admin: &Admin, cx: &Context, votes: bool) -> Result<(), Refusal> {
        // First, since the other refusals tell of the cluster.
        (admin.authorizer()).check_cluster(&cx.principal, Action::ChangeNodes)?;
        let image = admin.image();
        if (self.cluster_id.as_deref()).is_some_and(|id| Some(id) != image.cluster_id()) {
            return Err(ErrorCode::InconsistentClusterId.into());
        }
        let registered = image.broker(self.node).map(|broker| broker.directory);
        if !self.directory.is_nil() && registered != Some(self.directory) {
            let message = format!("Node {} does not have that directory id.", self.node);
            return Err(Refusal::new(ErrorCode::VoterNotFound, message));
        }
        admin.set_votes(&cx.principal, self.node, votes).await
    }
}
