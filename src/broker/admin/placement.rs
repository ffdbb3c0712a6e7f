//! Policies, drains and replica counts, and the moves that follow from them.

use tokio::task::spawn_blocking;

use super::Admin;
use crate::controller::{Arrangement, Outlook, TopicRule};
use crate::security::Action;
use crate::types::{ErrorCode, Principal, Refusal};

impl Admin {
    /// The moves follow in their own time.
    pub async fn arrange(
        &self,
        principal: &Principal,
        arrangement: Arrangement,
    ) -> Result<(), Refusal> {
        (self.authorizer).check_cluster(principal, Action::MoveReplicas)?;
        self.controller.arrange(arrangement).await
    }

    /// As this node's image has it, which needs no quorum.
    pub async fn outlook(&self, principal: &Principal) -> Result<Outlook, Refusal> {
        (self.authorizer).check_cluster(principal, Action::DescribeCluster)?;
        let turn = self.planning.clone().lock_owned().await;
        let (image, settings) = (self.image(), self.settings.clone());
        let outlook = spawn_blocking(move || {
            let _turn = turn;
            Outlook::new(&image, &settings)
        });
        (outlook.await).map_err(|_| ErrorCode::UnknownServerError.into())
    }

    pub fn topic_rule(&self, principal: &Principal, topic: &str) -> Result<TopicRule, Refusal> {
        (self.authorizer).check(principal, Action::DescribeTopicConfigs, topic)?;
        let image = self.image();
        let topic = (image.topic(topic)).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        Ok(TopicRule::new(topic, &image, &self.settings))
    }
}
