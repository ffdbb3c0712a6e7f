//! Where a share group stands, as an operator sees it.

use std::sync::Arc;

use super::Shares;
use crate::broker::readable;
use crate::coordinator::group::share::Summary;
use crate::metadata::Image;
use crate::security::Action;
use crate::types::{ErrorCode, Principal};

/// A share group in one partition.
pub struct Position {
    pub summary: Summary,
    /// `None` if the partition's leader did not say where its log ends.
    pub lag: Option<u64>,
}

impl Shares {
    /// In the topics that the principal may see and in order of partition, with an image that names
    /// those. For the group's coordinator.
    pub async fn positions(
        &self,
        principal: &Principal,
        group: &str,
    ) -> Result<(Vec<Position>, Arc<Image>), ErrorCode> {
        let authorizer = self.authorizer();
        authorizer.check(principal, Action::DescribeGroup, group)?;
        let mut ledgers = self.0.groups.ledgers(group).await?;
        let image = self.0.around.admin.image();
        ledgers.retain(|ledger| {
            let topic = image.topic_by_id(ledger.partition.topic);
            topic.is_some_and(|it| authorizer.allows(principal, Action::DescribeTopic, &it.name))
        });
        let ids = ledgers.iter().map(|it| it.partition).collect();
        let readable = readable::ask(&self.0.peers, &image, ids).await;
        let position = |summary: Summary| Position {
            lag: (readable.get(&summary.partition)).map(|(_, offsets)| summary.lag(offsets)),
            summary,
        };
        Ok((ledgers.into_iter().map(position).collect(), image))
    }

    /// For a topic whose positions are asked for by name.
    pub fn check_visible(&self, principal: &Principal, topic: &str) -> Result<(), ErrorCode> {
        (self.authorizer()).check(principal, Action::DescribeTopic, topic)
    }
}
