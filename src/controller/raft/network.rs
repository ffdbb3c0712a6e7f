//! Raft's messages, over [`Peers`].

use std::time::Duration;

use futures_util::TryFutureExt;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory};
use openraft::raft::{AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendError};
use openraft::raft::{TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse};
use openraft::type_config::alias::{LogIdOf, SnapshotOf, VoteOf};
use openraft::{EmptyNode, RaftNetworkV2};
use serde::{Deserialize, Serialize};

use super::{Machine, Types};
use crate::client::local::Call;
use crate::controller::consensus::Applied;
use crate::controller::store::{RaftId, Snapshot};
use crate::metadata::MemberId;
use crate::peer::{Callee, Lane, Peers, Service};

/// openraft suggests a heartbeat's interval, which is too short for a connection and a sync. It
/// does not wait for these to decide that a member is silent.
const PATIENCE: Duration = Duration::from_secs(2);
pub const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);

/// Declares a message. Its reply is an error if the member's Raft has stopped.
macro_rules! message {
    ($name:ident($body:ty) -> $reply:ty, $wire:literal) => {
        #[derive(Serialize, Deserialize)]
        struct $name($body);

        impl Call for $name {
            type Reply = Result<$reply, String>;
        }

        impl Service for $name {
            const NAME: &'static str = $wire;
            const LANE: Lane = Lane::Raft;
        }
    };
}

type Appended = Result<Option<LogIdOf<Types>>, StreamAppendError<Types>>;

message!(
    Append(AppendEntriesRequest<Types>) -> Appended,
    "raft-append"
);
message!(Vote(VoteRequest<Types>) -> VoteResponse<Types>, "raft-vote");
message!(
    PreVote(VoteRequest<Types>) -> VoteResponse<Types>,
    "raft-pre-vote"
);
message!(
    Transfer(TransferLeaderRequest<Types>) -> TransferLeaderResponse<Types>,
    "raft-transfer"
);
message!(
    Install((VoteOf<Types>, Snapshot)) -> SnapshotResponse<Types>,
    "raft-snapshot"
);

pub fn serve(raft: &openraft::Raft<Types, Machine>, peers: &Peers) {
    macro_rules! serve {
        ($message:pat, $raft:ident => $answer:expr) => {
            let shared = raft.clone();
            peers.serve(move |$message| {
                let $raft = shared.clone();
                async move { $answer.await.map_err(|error| error.to_string()) }
            });
        };
    }
    let for_the_wire = |appended: AppendResult<Types>| appended.map_err(Into::into);
    serve!(Append(request), raft => raft.append_entries(request).map_ok(for_the_wire));
    serve!(Vote(request), raft => raft.vote(request));
    serve!(PreVote(request), raft => raft.pre_vote(request));
    serve!(Transfer(request), raft => raft.handle_transfer_leader(request));
    serve!(Install((vote, it)), raft => raft.install_full_snapshot(vote, it.into_raft()));
}

pub struct Network(pub Peers);

/// The way to one member.
pub struct Member {
    peers: Peers,
    callee: Callee,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Member;

    async fn new_client(&mut self, id: RaftId, _: &EmptyNode) -> Member {
        Member {
            peers: self.0.clone(),
            callee: Callee::Member(MemberId(id)),
        }
    }
}

impl Member {
    async fn send<T, E: From<Unreachable<Types>>>(
        &self,
        message: impl Service<Reply = Result<T, String>>,
        patience: Duration,
    ) -> Result<T, E> {
        let reply = self.peers.ask_within(&self.callee, message, patience).await;
        let reply = reply.unwrap_or_else(|error| Err(error.to_string()));
        reply.map_err(|reason| Unreachable::from_string(reason).into())
    }
}

impl RaftNetworkV2<Types> for Member {
    type SnapshotData = Applied;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let appended = self.send(Append(request), PATIENCE).await;
        appended.map(|it| it.map_err(Into::into))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.send(Vote(request), PATIENCE).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.send(PreVote(request), PATIENCE).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.send(Transfer(request), PATIENCE).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Applied>,
        closed: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let snapshot = Snapshot::from_raft(&snapshot.meta, snapshot.snapshot);
        tokio::select! {
            sent = self.send(Install((vote, snapshot)), SNAPSHOT_PATIENCE) => sent,
            closed = closed => Err(closed.into()),
        }
    }
}
