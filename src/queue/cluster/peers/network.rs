//! openraft's calls to other nodes.

use super::{Call, PeerConnection, Security, copy};
use crate::queue::cluster::raft::{Member, Snapshot, StoreCopy, Types, Vote};
use crate::queue::cluster::rollback::Acknowledged;
use crate::queue::cluster::round::NodeId;
use crate::queue::format::Stored;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// For a few MiB to cross the network and reach a disk.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What all calls to other nodes share.
#[derive(Clone)]
pub struct Network {
    pub security: Security,
    /// By disk. openraft keeps a [`Peer`] when its address changes, so each call looks it up.
    pub addresses: Arc<Mutex<BTreeMap<u64, String>>>,
    pub acknowledged: Arc<Mutex<Acknowledged>>,
    /// Why each node that does not answer last failed to, and why each has refused a copy.
    complaints: Arc<Mutex<BTreeMap<(NodeId, Topic), String>>>,
    /// Each copy of the store that is being sent has a clone.
    copies: Arc<Mutex<Arc<()>>>,
}

/// A node can answer heartbeats, and yet refuse entries or a copy for want of room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Calls,
    Data,
}

/// openraft's connection to one other node.
pub struct Peer {
    id: NodeId,
    connection: PeerConnection,
    network: Network,
}

impl Network {
    pub fn new(security: Security, acknowledged: Acknowledged) -> Self {
        Self {
            security,
            addresses: Arc::default(),
            acknowledged: Arc::new(acknowledged.into()),
            complaints: Arc::default(),
            copies: Arc::default(),
        }
    }

    /// Whether a copy of the store is on its way to any node.
    pub fn is_copying(&self) -> bool {
        Arc::strong_count(&self.copies.lock()) > 1
    }

    /// Logs a failure unless it is the same as the last, and the end of a spell of them.
    fn note<T>(&self, id: NodeId, topic: Topic, answer: &anyhow::Result<T>) {
        let mut complaints = self.complaints.lock();
        match answer {
            Ok(_) if complaints.remove(&(id, topic)).is_some() && topic == Topic::Calls => {
                tracing::info!("node {id} answers again");
            }
            Ok(_) => {}
            Err(cause) => {
                let cause = format!("{cause:#}");
                let is_known = [Topic::Calls, Topic::Data]
                    .iter()
                    .any(|&topic| complaints.get(&(id, topic)) == Some(&cause));
                if !is_known {
                    tracing::warn!("a call to node {id} failed: {}", cause.escape_debug());
                }
                complaints.insert((id, topic), cause);
            }
        }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: NodeId, member: &Member) -> Peer {
        let connection = PeerConnection::new(&self.security, &member.address, Some(member.disk));
        Peer { id, connection, network: self.clone() }
    }
}

fn unreachable(cause: anyhow::Error) -> Unreachable<Types> {
    Unreachable::from_string(format!("{cause:#}"))
}

impl Peer {
    /// Brings the connection up to date with where the node is, and with what it has acknowledged.
    fn refresh(&mut self) {
        let envelope = &mut self.connection.envelope;
        envelope.acknowledged = self.network.acknowledged.lock().of(self.id);
        if let Some(disk) = envelope.disk
            && let Some(address) = self.network.addresses.lock().get(&disk)
        {
            self.connection.address.clone_from(address);
        }
    }

    async fn rpc<T: Stored>(&mut self, call: Call) -> Result<T, RPCError<Types>> {
        let has_data = matches!(&call, Call::Append(request) if !request.entries.is_empty());
        self.refresh();
        let answer = self.connection.call(&call, TIMEOUT).await;
        self.network.note(self.id, if has_data { Topic::Data } else { Topic::Calls }, &answer);
        Ok(answer.map_err(unreachable)?)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = StoreCopy;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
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
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let _copying = self.network.copies.lock().clone();
        self.refresh();
        // A copy that is given up half-way leaves its connection of no use, so it has its own.
        let mut connection =
            PeerConnection::new(&self.network.security, &self.connection.address, None);
        connection.envelope = self.connection.envelope;
        let sent = tokio::select! {
            closed = cancel => return Err(closed.into()),
            sent = copy::send(connection, vote, snapshot) => sent,
        };
        self.network.note(self.id, Topic::Data, &sent);
        Ok(sent.map_err(unreachable)?)
    }
}
