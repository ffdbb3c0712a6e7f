//! What the leader of a view's partition does for its filler.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::client::local::Call;
use crate::metadata::Image;
use crate::peer::{Lane, Peers, Service};
use crate::record::Batch;
use crate::replica::{Replicas, on_reader_thread};
use crate::storage::{Bookmark, Position};
use crate::types::{ErrorCode, LeaderEpoch, PartitionId, Refusal};

/// Asks where to go on.
#[derive(Serialize, Deserialize)]
pub struct Resume(pub PartitionId);

/// Brings all the matches between `after` and `until`, and is answered once they are committed.
#[derive(Serialize, Deserialize)]
pub struct Fill {
    pub view: PartitionId,
    pub source_epoch: LeaderEpoch,
    pub after: Bookmark,
    pub batches: Vec<Batch>,
    pub until: Position,
    /// Much would be read again if the new bookmark were lost.
    pub is_urgent: bool,
}

impl Call for Resume {
    type Reply = Result<Bookmark, Refusal>;
}

impl Service for Resume {
    const NAME: &'static str = "view-resume";
    const LANE: Lane = Lane::Views;
}

impl Call for Fill {
    type Reply = Result<Bookmark, Refusal>;
}

impl Service for Fill {
    const NAME: &'static str = "view-fill";
    const LANE: Lane = Lane::Views;
}

pub fn serve(peers: &Peers, replicas: &Arc<Replicas>, images: &watch::Receiver<Arc<Image>>) {
    let (resuming, filling, images) = (replicas.clone(), replicas.clone(), images.clone());
    peers.serve(move |Resume(id)| {
        let view = resuming.partition(id);
        async { on_reader_thread(|| view?.update_bookmark()).await? }
    });
    peers.serve(move |call: Fill| {
        let (replicas, is_current) = (filling.clone(), call.is_current(&images.borrow()));
        async move {
            match is_current {
                true => call.carry_out(&replicas).await,
                false => Err(ErrorCode::FencedLeaderEpoch.into()),
            }
        }
    });
}

impl Fill {
    /// A source's leader that has been replaced would take its shorter log for one that has lost its
    /// end, and go back. With both epochs from one image, no later leader's match is in the view yet.
    pub fn is_current(&self, image: &Image) -> bool {
        let epoch_of = |id| image.partition(id).map(|it| it.leader_epoch);
        let source = (image.topic_by_id(self.view.topic)).and_then(|view| view.source());
        let source = source.map(|topic| PartitionId { topic, ..self.view });
        source.and_then(epoch_of) == Some(self.source_epoch)
            && epoch_of(self.view) == Some(self.after.epoch)
    }

    pub async fn carry_out(self, replicas: &Replicas) -> Result<Bookmark, Refusal> {
        let (view, has_matches) = (replicas.partition(self.view)?, !self.batches.is_empty());
        if has_matches {
            replicas.storage().admit().await?;
        }
        let (end, goal) = view.append_matches(self.after, &self.batches)?;
        drop(self.batches);
        if has_matches {
            replicas.storage().start_round();
        }
        view.committed(goal).await?;
        let bookmark = Bookmark {
            epoch: self.after.epoch,
            end,
            source: self.until,
        };
        view.move_bookmark(bookmark, self.is_urgent);
        Ok(bookmark)
    }
}
