//! What lag is measured against. Only a partition's leader knows that, and it may be another node.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::client::local::Call;
use crate::metadata::Image;
use crate::peer::{Peers, Service};
use crate::replica::{Replicas, on_reader_thread};
use crate::types::{ErrorCode, NodeId, Offset, PartitionId, Refusal, Timestamp};

/// A leader that takes longer is left out of the scrape.
const PATIENCE: Duration = Duration::from_secs(1);

/// From each log's start to its high watermark, if the node leads it.
#[derive(Serialize, Deserialize)]
struct AskReadable(Vec<PartitionId>);

impl Call for AskReadable {
    type Reply = Vec<Option<Range<Offset>>>;
}

impl Service for AskReadable {
    const NAME: &'static str = "readable";
}

#[derive(Serialize, Deserialize)]
struct AskFirstTimestamp(PartitionId, Range<Offset>);

impl Call for AskFirstTimestamp {
    type Reply = Result<Option<Timestamp>, Refusal>;
}

impl Service for AskFirstTimestamp {
    const NAME: &'static str = "first-timestamp";
}

/// For a thread that may wait.
pub struct Leaders {
    replicas: Arc<Replicas>,
    peers: Peers,
    runtime: Handle,
}

impl Leaders {
    /// Answers the other nodes' scrapes from now on.
    pub fn new(replicas: Arc<Replicas>, peers: Peers) -> Self {
        let (listing, reading) = (replicas.clone(), replicas.clone());
        peers.serve(move |AskReadable(ids)| {
            let readable = |id| listing.partition(id).ok()?.readable().ok();
            std::future::ready(ids.into_iter().map(readable).collect())
        });
        peers.serve(move |AskFirstTimestamp(id, offsets)| {
            let partition = reading.partition(id);
            async { on_reader_thread(|| partition?.first_timestamp(offsets)).await? }
        });
        Self {
            replicas,
            peers,
            runtime: Handle::current(),
        }
    }

    /// Leaves out the partitions whose leaders do not answer.
    pub fn readable(
        &self,
        image: &Image,
        ids: impl Iterator<Item = PartitionId>,
    ) -> BTreeMap<PartitionId, (NodeId, Range<Offset>)> {
        let mut asked = BTreeMap::<NodeId, Vec<PartitionId>>::new();
        for id in ids {
            if let Some(leader) = image.partition(id).and_then(|it| it.leader) {
                asked.entry(leader).or_default().push(id);
            }
        }
        let ask = async |(leader, mut ids): (NodeId, Vec<PartitionId>)| {
            ids.sort_unstable();
            ids.dedup();
            let reply = self.peers.call(leader, AskReadable(ids.clone()), PATIENCE);
            let answers = ids.into_iter().zip(reply.await.unwrap_or_default());
            answers.filter_map(move |(id, offsets)| Some((id, (leader, offsets?))))
        };
        let answers = self.runtime.block_on(join_all(asked.into_iter().map(ask)));
        answers.into_iter().flatten().collect()
    }

    /// The timestamp of the first record in `offsets`.
    pub fn first_timestamp(
        &self,
        leader: NodeId,
        id: PartitionId,
        offsets: Range<Offset>,
    ) -> Result<Option<Timestamp>, Refusal> {
        let partition = self.replicas.partition(id)?;
        if partition.leader_epoch().is_ok() {
            return partition.first_timestamp(offsets);
        }
        let reply = (self.peers).call(leader, AskFirstTimestamp(id, offsets), PATIENCE);
        (self.runtime.block_on(reply)).or(Err(ErrorCode::LeaderNotAvailable))?
    }
}
