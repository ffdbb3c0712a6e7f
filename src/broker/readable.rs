//! What lag is measured against. Only a partition's leader knows that, and it may be another node.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::client::local::Call;
use crate::metadata::Image;
use crate::peer::{Peers, Service};
use crate::replica::Replicas;
use crate::types::{NodeId, Offset, PartitionId};

/// A leader that takes longer is left out.
pub const PATIENCE: Duration = Duration::from_secs(1);

/// From each log's start to its high watermark, if the node leads it.
#[derive(Serialize, Deserialize)]
struct AskReadable(Vec<PartitionId>);

impl Call for AskReadable {
    type Reply = Vec<Option<Range<Offset>>>;
}

impl Service for AskReadable {
    const NAME: &'static str = "readable";
}

/// Answers for this node's partitions from now on.
pub fn serve(peers: &Peers, replicas: Arc<Replicas>) {
    peers.serve(move |AskReadable(ids)| {
        let readable = |id| replicas.partition(id).ok()?.readable().ok();
        std::future::ready(ids.into_iter().map(readable).collect())
    });
}

/// Leaves out the partitions whose leaders do not answer.
pub async fn ask(
    peers: &Peers,
    image: &Image,
    ids: Vec<PartitionId>,
) -> BTreeMap<PartitionId, (NodeId, Range<Offset>)> {
    let mut asked = BTreeMap::<NodeId, Vec<PartitionId>>::new();
    for id in ids {
        if let Some(leader) = image.partition(id).and_then(|it| it.leader) {
            asked.entry(leader).or_default().push(id);
        }
    }
    let mut calls = Vec::new();
    for (leader, mut ids) in asked {
        ids.sort_unstable();
        ids.dedup();
        calls.push(async move {
            let reply = peers.call(leader, AskReadable(ids.clone()), PATIENCE);
            let answers = ids.into_iter().zip(reply.await.unwrap_or_default());
            Vec::from_iter(answers.filter_map(|(id, offsets)| Some((id, (leader, offsets?)))))
        });
    }
    let answers = join_all(calls).await;
    answers.into_iter().flatten().collect()
}
