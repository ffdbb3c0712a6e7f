//! Elections, reassignments, and which nodes belong and vote.

use std::time::Duration;

use super::Admin;
use crate::controller::Reassignment;
use crate::env::monotonic;
use crate::metadata::Role;
use crate::security::Action;
use crate::types::{ErrorCode, NodeId, PartitionId, Principal, Refusal};

const VOTERS_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    /// The first replica, if it is in sync.
    Preferred,
    /// Where nobody leads, the running replica that has the most.
    Unclean,
}

impl Admin {
    pub async fn elect_leaders(
        &self,
        principal: &Principal,
        election: Election,
        partitions: Vec<PartitionId>,
    ) -> Vec<Result<(), Refusal>> {
        if let Err(code) = (self.authorizer).check_cluster(principal, Action::ElectLeaders) {
            return vec![Err(code.into()); partitions.len()];
        }
        match election {
            Election::Preferred => self.controller.elect_preferred(partitions).await,
            Election::Unclean => self.controller.elect_uncleanly(partitions).await,
        }
    }

    pub async fn reassign(
        &self,
        principal: &Principal,
        partitions: Vec<Reassignment>,
    ) -> Vec<Result<(), Refusal>> {
        if let Err(code) = (self.authorizer).check_cluster(principal, Action::MoveReplicas) {
            return vec![Err(code.into()); partitions.len()];
        }
        self.controller.reassign(partitions).await
    }

    pub async fn remove_node(&self, principal: &Principal, node: NodeId) -> Result<(), Refusal> {
        (self.authorizer).check_cluster(principal, Action::ChangeNodes)?;
        self.controller.unregister(node).await
    }

    /// Makes a node a voter or a learner for good, and waits until it is one.
    pub async fn set_votes(
        &self,
        principal: &Principal,
        node: NodeId,
        votes: bool,
    ) -> Result<(), Refusal> {
        (self.authorizer).check_cluster(principal, Action::ChangeNodes)?;
        let role = if votes { Role::Voter } else { Role::Learner };
        self.controller.set_role(node, role).await?;
        let deadline = monotonic() + VOTERS_PATIENCE;
        while self.voters().contains(&node) != votes {
            if monotonic() >= deadline {
                let message = "The change is recorded, and takes effect once most of the new \
                               voters are running.";
                return Err(Refusal::new(ErrorCode::RequestTimedOut, message));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// As this node knows them, which needs no quorum.
    pub fn voters(&self) -> Vec<NodeId> {
        self.controller.voters()
    }

    /// Whether a controller with a quorum has answered this node within a session.
    pub fn has_controller(&self) -> bool {
        self.contact.holds(monotonic())
    }
}
