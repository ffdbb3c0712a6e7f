//! Finding the best of a partition's replicas when none is known to be complete.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::request::{LogEnd, Survey};
use crate::client::local::Call;
use crate::metadata::{Image, Partition};
use crate::peer::{Peers, Service};
use crate::types::{NodeId, PartitionId};

const PATIENCE: Duration = Duration::from_secs(2);

/// Asks a node how far its logs go. `None` is the answer for one that it could not lead from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AskLogEnds(pub Vec<PartitionId>);

impl Call for AskLogEnds {
    type Reply = Vec<Option<LogEnd>>;
}

impl Service for AskLogEnds {
    const NAME: &'static str = "log-ends";
}

impl Survey {
    /// A survey of the replicas that are active, with no answers yet.
    pub fn of(image: &Image, id: PartitionId) -> Option<Self> {
        let partition = image.partition(id)?;
        let replicas = partition.replicas.iter().filter_map(|it| image.broker(*it));
        let active = replicas.filter(|broker| broker.is_active());
        Some(Self {
            partition: id,
            partition_epoch: partition.partition_epoch,
            answers: active.map(|it| (it.id(), it.epoch, None)).collect(),
        })
    }
}

/// The elections that need no operator: every replica that was complete has crashed, which costs
/// only an async topic anything, and all of those are back.
pub fn surveys_due(image: &Image) -> Vec<Survey> {
    let is_due = |partition: &Partition| {
        partition.leader.is_none()
            && partition.eligible.is_empty()
            && !partition.crashed.is_empty()
            && partition.crashed.iter().all(|node| image.is_active(*node))
    };
    let due = image.displaced_partitions().filter(|(_, it)| is_due(it));
    due.filter_map(|(id, _)| Survey::of(image, id)).collect()
}

/// Fills in the answers. A survey that misses one is left with none, since that replica may be the
/// best.
pub async fn conduct(peers: &Peers, surveys: &mut [Survey]) {
    let mut questions = BTreeMap::<NodeId, Vec<PartitionId>>::new();
    for survey in &*surveys {
        for (node, ..) in &survey.answers {
            questions.entry(*node).or_default().push(survey.partition);
        }
    }
    let ask = |(node, ids): (NodeId, Vec<PartitionId>)| async move {
        let ends = peers.call(node, AskLogEnds(ids.clone()), PATIENCE).await;
        let asked = ids.into_iter().map(move |id| (node, id));
        asked.zip(ends.unwrap_or_default())
    };
    let answers = join_all(questions.into_iter().map(ask)).await;
    let ends: HashMap<_, _> = answers.into_iter().flatten().collect();
    for survey in surveys {
        let id = survey.partition;
        let answer = |&(node, epoch, _): &_| Some((node, epoch, *ends.get(&(node, id))?));
        let answers: Option<_> = survey.answers.iter().map(answer).collect();
        survey.answers = answers.unwrap_or_default();
    }
}
