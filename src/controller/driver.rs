//! Takes calls in order, has the core decide them, and replies once their records are committed.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::consensus::{Consensus, ENTRY_BYTES_MAX, Lead, Proposal, Unagreed};
use super::decide::decide;
use super::request::{Batch, Outcome, Reply, Request};
use super::store::RESERVE_BYTES;
use crate::client::local::Incoming;
use crate::config::Settings;
use crate::metadata::{Image, Record};
use crate::types::{ErrorCode, Refusal};

/// The most calls that are taken at once.
pub const CALLS_MAX: usize = 256;

/// Leaves room in an entry for its log id and the proposal's own fields.
const RECORD_BYTES_MAX: usize = ENTRY_BYTES_MAX - 64;

/// Serves calls until `stop`. Those that wait together share an entry, and so a sync.
pub async fn run(
    consensus: impl Consensus,
    settings: Arc<Settings>,
    mut queue: mpsc::Receiver<Incoming<Batch>>,
    stop: CancellationToken,
) {
    let mut calls = Vec::new();
    while let Some(1..) = stop
        .run_until_cancelled(queue.recv_many(&mut calls, CALLS_MAX))
        .await
    {
        let mut turn = Turn {
            consensus: &consensus,
            settings: &settings,
            draft: None,
            deposed: None,
            outcomes: Vec::new(),
        };
        for Incoming { call, .. } in &calls {
            for request in &call.requests {
                let outcome = turn.take(request, call.validate_only).await;
                turn.outcomes.push(outcome);
                tokio::task::coop::consume_budget().await;
            }
        }
        turn.commit().await;

        let mut outcomes = turn.outcomes.into_iter();
        for Incoming { call, reply } in calls.drain(..) {
            let own = outcomes.by_ref().take(call.requests.len()).collect();
            // A caller that has gone needs no reply.
            let _ = reply.send(own);
        }
    }
}

/// The work on the calls that were taken together.
struct Turn<'a, C> {
    consensus: &'a C,
    settings: &'a Settings,
    draft: Option<Draft>,
    /// Without a quorum each attempt to lead takes a while, so one failure stands for the turn.
    deposed: Option<Unagreed>,
    outcomes: Vec<Outcome>,
}

/// An entry being filled.
struct Draft {
    basis: u64,
    room_bytes: u64,
    /// The image as it will be once `records` are committed.
    image: Image,
    records: Vec<Record>,
    record_bytes: usize,
    /// The outcomes from this one on, refusals included, hold only if the entry is committed.
    first_outcome: usize,
}

impl<C: Consensus> Turn<'_, C> {
    async fn take(&mut self, request: &Request, validate_only: bool) -> Outcome {
        if matches!(request, Request::DescribeQuorum) {
            return Ok(Reply::Quorum(self.consensus.quorum().await?));
        }
        loop {
            let draft = match &mut self.draft {
                Some(draft) => draft,
                none => {
                    self.deposed.map_or(Ok(()), Err)?;
                    let lead = self.consensus.lead().await;
                    self.deposed = lead.as_ref().err().copied();
                    none.insert(Draft::new(lead?, self.outcomes.len()))
                }
            };
            let (records, reply) = decide(request, &draft.image, self.settings, Uuid::new_v4())?;
            let bytes = postcard::experimental::serialized_size(&records)
                .expect("records can be serialised");
            if bytes > RECORD_BYTES_MAX {
                return Err(Refusal::new(
                    ErrorCode::PolicyViolation,
                    format!("The change takes {bytes} bytes; the limit is {RECORD_BYTES_MAX}."),
                ));
            }
            if validate_only || records.is_empty() {
                return Ok(reply);
            }
            if draft.record_bytes + bytes > RECORD_BYTES_MAX {
                // The request is decided afresh, against whatever the commit leaves.
                self.commit().await;
                continue;
            }
            draft.check_room(request, bytes)?;
            draft.add(records, bytes);
            return Ok(reply);
        }
    }

    async fn commit(&mut self) {
        let Some(draft) = self.draft.take().filter(|draft| !draft.records.is_empty()) else {
            return;
        };
        let proposal = Proposal {
            basis: draft.basis,
            records: draft.records.into(),
        };
        if let Err(error) = self.consensus.propose(proposal).await {
            self.outcomes[draft.first_outcome..].fill(Err(error.into()));
        }
    }
}

impl Draft {
    fn new(lead: Lead, first_outcome: usize) -> Self {
        Self {
            basis: lead.applied.version,
            room_bytes: lead.room_bytes,
            image: Arc::unwrap_or_clone(lead.applied.image),
            records: Vec::new(),
            record_bytes: 0,
            first_outcome,
        }
    }

    /// On a full disk, what remains of the log's reserve is kept for what an operator does to free
    /// space, and the last of it for starting nodes and failing over.
    fn check_room(&self, request: &Request, bytes: usize) -> Result<(), Refusal> {
        let keep_bytes = match request {
            Request::CreateTopic(_) | Request::AddPartitions(_) => RESERVE_BYTES / 2,
            Request::Reassign(_) | Request::Move(_) | Request::ElectPreferred(_) => {
                RESERVE_BYTES / 2
            }
            Request::DeleteTopic(_)
            | Request::AlterConfigs(_)
            | Request::Arrange(_)
            | Request::AlterQuotas(_)
            | Request::AddAcl(_)
            | Request::RemoveAcls(_)
            | Request::ChangeUser(_) => RESERVE_BYTES / 8,
            _ => 0,
        };
        // The log holds each entry twice.
        if 2 * (self.record_bytes + bytes) as u64 + keep_bytes <= self.room_bytes {
            return Ok(());
        }
        Err(Refusal::new(
            ErrorCode::KafkaStorageError,
            "The disk that holds the cluster's metadata is full.",
        ))
    }

    fn add(&mut self, records: Vec<Record>, bytes: usize) {
        for record in &records {
            self.image.replay(record);
        }
        self.records.extend(records);
        self.record_bytes += bytes;
    }
}
