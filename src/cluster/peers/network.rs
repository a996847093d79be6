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
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// For a few MiB to cross the network and reach a disk.
const PATIENCE: Duration = Duration::from_secs(10);

/// openraft keeps a node's client when its address changes, so they are looked up by disk.
#[derive(Clone)]
pub struct Network {
    pub security: Security,
    pub addresses: Arc<Mutex<BTreeMap<u64, String>>>,
    /// Why each node that does not answer last failed to.
    complaints: Arc<Mutex<BTreeMap<NodeId, String>>>,
    /// Each snapshot that is under way has a clone.
    copies: Arc<()>,
}

pub struct Peer {
    id: NodeId,
    line: Line,
    complaints: Arc<Mutex<BTreeMap<NodeId, String>>>,
    addresses: Arc<Mutex<BTreeMap<u64, String>>>,
    copies: Weak<()>,
}

impl Network {
    pub fn new(security: Security) -> Self {
        Self {
            security,
            addresses: Arc::default(),
            complaints: Arc::default(),
            copies: Arc::default(),
        }
    }

    /// The node has one of these, and openraft the other.
    pub fn is_copying(&self) -> bool {
        Arc::strong_count(&self.copies) > 2
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: NodeId, member: &Member) -> Peer {
        let line = Line::new(&self.security, &member.address, Some(member.disk));
        Peer {
            id,
            line,
            complaints: self.complaints.clone(),
            addresses: self.addresses.clone(),
            copies: Arc::downgrade(&self.copies),
        }
    }
}

fn unreachable(cause: anyhow::Error) -> Unreachable<Types> {
    Unreachable::from_string(format!("{cause:#}"))
}

impl Peer {
    fn line(&mut self) -> &mut Line {
        let moved = self.line.disk.and_then(|disk| self.addresses.lock().get(&disk).cloned());
        moved.into_iter().for_each(|address| self.line.address = address);
        &mut self.line
    }

    async fn rpc<T: DeserializeOwned>(&mut self, call: Call) -> Result<T, RPCError<Types>> {
        let answer = self.line().call(&call, PATIENCE).await;
        let (id, mut complaints) = (self.id, self.complaints.lock());
        match answer.as_ref().map_err(|cause| format!("{cause:#}")) {
            Ok(_) if complaints.remove(&id).is_some() => tracing::info!("node {id} answers again"),
            Err(cause) if complaints.get(&id) != Some(&cause) => {
                tracing::warn!("a call to node {id} failed: {}", cause.escape_debug());
                complaints.insert(id, cause);
            }
            _ => {}
        }
        Ok(answer.map_err(unreachable)?)
    }
}

impl RaftNetworkV2<Types> for Peer {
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
        let _copying = self.copies.upgrade();
        let send = async {
            let mut frames = self.line().begin(&Call::Snapshot(vote, meta)).await?;
            // The empty frame is sent only after the last chunk, so a part never passes for the whole.
            let mut chunks = snapshot.chain([Ok(Vec::new())]);
            while let (Some(chunk), rest) = spawn_blocking(move || (chunks.next(), chunks)).await? {
                timeout(PATIENCE, frames.send(&chunk?)).await??;
                chunks = rest;
            }
            self.line.finish(frames).await
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = send => Ok(sent.map_err(unreachable)?),
        }
    }
}
