//! openraft's calls to other nodes.

use super::{Call, Line, Security};
use crate::cluster::raft::{Member, Snapshot, Types, Vote};
use crate::cluster::round::NodeId;
use crate::store::Chunks;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::de::DeserializeOwned;
use std::time::Duration;
use tokio::time::timeout;

/// For a few MiB to cross the network and reach a disk.
const PATIENCE: Duration = Duration::from_secs(10);
const INSTALL_PATIENCE: Duration = Duration::from_secs(3600);

pub struct Network(pub Security);

impl RaftNetworkFactory<Types> for Network {
    type Network = Line;

    async fn new_client(&mut self, _: NodeId, member: &Member) -> Line {
        Line::new(&self.0, &member.address, Some(member.disk))
    }
}

fn unreachable(cause: anyhow::Error) -> Unreachable<Types> {
    Unreachable::from_string(format!("{cause:#}"))
}

impl Line {
    async fn rpc<T: DeserializeOwned>(&mut self, call: Call) -> Result<T, RPCError<Types>> {
        Ok(self.call(&call, PATIENCE).await.map_err(unreachable)?)
    }
}

impl RaftNetworkV2<Types> for Line {
    type SnapshotData = Chunks;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        self.rpc(Call::Append(request)).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.rpc(Call::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.rpc(Call::PreVote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.rpc(Call::Transfer(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        Snapshot { meta, snapshot }: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            let mut frames = self.begin(&Call::Snapshot(vote, meta)).await?;
            let (sender, mut chunks) = tokio::sync::mpsc::channel(2);
            // The empty frame is sent only after the last chunk, so a part never passes for the whole.
            let mut all = snapshot.chain([Ok(Vec::new())]);
            std::thread::spawn(move || all.all(|chunk| sender.blocking_send(chunk).is_ok()));
            while let Some(chunk) = chunks.recv().await {
                timeout(PATIENCE, frames.send(&chunk?)).await??;
            }
            timeout(INSTALL_PATIENCE, self.finish(frames)).await?
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = send => Ok(sent.map_err(unreachable)?),
        }
    }
}
