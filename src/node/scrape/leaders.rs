//! What a scrape asks of partitions' leaders, which may be other nodes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::broker::readable::{self, PATIENCE};
use crate::client::local::Call;
use crate::metadata::Image;
use crate::peer::{Peers, Service};
use crate::replica::{Replicas, on_reader_thread};
use crate::types::{ErrorCode, NodeId, Offset, PartitionId, Refusal, Timestamp};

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
        readable::serve(&peers, replicas.clone());
        let reading = replicas.clone();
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
        (self.runtime).block_on(readable::ask(&self.peers, image, ids.collect()))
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
