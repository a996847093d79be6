//! Carries out what Raft has decided. Whether an entry counts depends on the log alone, so all nodes
//! agree on it.
//!
//! **Pieces.** A round counts if its pieces are consecutive entries, and it is the next round of the
//! current leadership. It is applied at its last piece, and until then `applied` stays before its
//! first, so a node that restarts gathers the pieces again. Any other entry between them voids the
//! round. Its leader then steps down, and claims again if Raft still has it lead. A round that comes
//! before its turn, or a second time, is passed over.
//!
//! **A change of leader.** A claim begins a leadership on every node, and voids the rounds of
//! earlier ones that follow it. The node that made the claim has by then applied all that came
//! before, and leads from there. If it has restarted meanwhile, it no longer knows the claim's
//! nonce, and nobody leads until the next claim. A leader that steps down may hold decisions that
//! the log never will, so it reads its engine from the store again.
//!
//! **A copy of the store** replaces all keys in one step, and the record of how far the log has been
//! applied is one of them. So a crash leaves the old store or the new, each as of its own entry.

use super::save::{Sealed, Unsaved};
use super::{Instruction, Replica, load};
use crate::queue::cluster::leadership::Leadership;
use crate::queue::cluster::output::counter;
use crate::queue::cluster::raft::Entry;
use crate::queue::cluster::round::{
    NodeId, NodeSession, Proposal, RequestBatch, Round, RoundOutput,
};
use crate::queue::engine::{Change, Command, Commit, Write};
use crate::queue::format;
use crate::queue::job::{ClientId, DatabaseId, Epoch, JobId};
use crate::queue::runtime::Patience;
use crate::queue::store::{Batch, Fault, Residents, Result, Staged};
use bytes::Bytes;
use openraft::EntryPayload;
use rustc_hash::FxHashMap;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

impl Replica {
    pub(super) async fn carry_out(&mut self, instruction: Instruction) -> Result<()> {
        match instruction {
            Instruction::Apply(entry, done) => {
                self.apply(entry).await?;
                let _ = done.send(());
            }
            Instruction::RequestBatch(batch, to) => {
                let is_taken = self.receive_batch(batch)?;
                let _ = to.send(is_taken);
            }
            Instruction::Capture(to) => {
                self.save_followed().await?;
                // Entries that wrote nothing have moved `applied` on, and the copy must say so.
                self.commit(Batch::default().into()).await?;
                let _ = to.send((self.applied.clone(), self.setup.reader.snapshot().export()));
            }
            Instruction::Install(staged, done) => {
                self.install(staged).await?;
                let _ = done.send(());
            }
            Instruction::Refused(nonce) if self.claim == Some(nonce) => self.step_down().await?,
            Instruction::Refused(_) => {}
            Instruction::Detach => {
                self.is_detaching = true;
                self.stop_by = Some(Instant::now());
            }
            Instruction::Quit => self.stop_by = Some(Instant::now()),
        }
        Ok(())
    }

    /// Returns false unless this node has the leadership that the batch is meant for.
    fn receive_batch(&mut self, batch: RequestBatch) -> Result<bool> {
        if let RequestBatch::Join { node, .. } = batch {
            self.setup.liveness.note_heartbeat(node);
        }
        match &mut self.leadership {
            Some(leadership) => leadership.receive(&mut self.engine, self.setup.now(), batch),
            None => Ok(false),
        }
    }

    async fn install(&mut self, staged: Staged) -> Result<()> {
        // The outcomes of its requests are among the entries that it will never see.
        self.forwarder.close();
        self.committer.run(|writer| writer.install(staged)).await?;
        self.applied = self.setup.reader.snapshot().applied()?.unwrap_or_default();
        self.setup.activate(self.applied.version())?;
        self.setup.applied.send_replace(self.applied.clone());
        self.pieces.clear();
        self.reload().await
    }

    /// Gives up this node's claim, and its leadership if that has begun.
    async fn step_down(&mut self) -> Result<()> {
        self.claim = None;
        if self.leadership.is_some() { self.reload().await } else { Ok(()) }
    }

    /// Forgets all that is not in the store, and goes on as a follower.
    async fn reload(&mut self) -> Result<()> {
        self.claim = None;
        self.leadership = None;
        self.proposed.clear();
        self.unsaved = None;
        self.setup.liveness.set_loading(true);
        // The old jobs are freed meanwhile, so that memory does not double.
        let blank = self.setup.engine(Residents::default(), JobId(1));
        let stale = std::mem::replace(&mut self.engine, blank);
        spawn_blocking(|| drop(stale));
        self.engine = load(&self.setup).await?;
        self.setup.liveness.set_loading(false);
        Ok(())
    }

    async fn apply(&mut self, Entry { log_id, payload }: Entry) -> Result<()> {
        // They are put back only if this entry is the next piece.
        let mut pieces = std::mem::take(&mut self.pieces);
        let table = &self.applied.table;
        let mut round_end = None;
        match payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => self.applied.set_members(log_id, members),
            EntryPayload::Normal(Proposal::Activate(version)) => self.apply_activation(version)?,
            EntryPayload::Normal(Proposal::Claim { node, nonce, stamps }) => {
                self.apply_claim(log_id.index, node, nonce, stamps).await?;
            }
            EntryPayload::Normal(Proposal::Piece { leadership, round, place, is_last, bytes })
                if (leadership, round, place)
                    == (table.leadership, table.rounds + 1, pieces.len()) =>
            {
                pieces.push(bytes);
                if !is_last {
                    self.pieces = pieces;
                    return Ok(());
                }
                // The leader's engine has made the round, and needs only to release it.
                round_end = Some(match self.proposed.pop_front() {
                    Some((output, sealed)) => (output, Some(sealed)),
                    None => self.follow(&pieces)?,
                });
            }
            // Another entry has come between its pieces.
            EntryPayload::Normal(Proposal::Piece { leadership, round, .. })
                if (leadership, round) == (table.leadership, table.rounds + 1) =>
            {
                if self.leadership.is_some() {
                    self.step_down().await?;
                }
            }
            // Its leadership has ended, or it is out of its turn, and the transport writes it again.
            EntryPayload::Normal(Proposal::Piece { .. }) => {}
        }
        self.applied.last = Some(log_id);
        if let Some((output, sealed)) = round_end {
            self.release(output, sealed).await?;
        }
        self.setup.applied.send_replace(self.applied.clone());
        Ok(())
    }

    fn apply_activation(&mut self, version: u32) -> Result<()> {
        let version = version.max(self.applied.version());
        self.setup.activate(version)?;
        self.applied.activated = Some(version);
        tracing::info!("the cluster now writes version {version} of the formats");
        Ok(())
    }

    /// Begins the leadership of `node`, whose claim is the entry at `index`.
    async fn apply_claim(
        &mut self,
        index: u64,
        node: NodeId,
        nonce: u64,
        stamps: Epoch,
    ) -> Result<()> {
        self.save_followed().await?;
        if self.leadership.is_some() {
            self.step_down().await?;
        }
        let table = &mut self.applied.table;
        // No receipt may be given twice, even if the new leader's clock is behind.
        table.stamps = stamps.max(Epoch(table.stamps.0 + 1));
        table.leadership = index;
        table.leader = node;
        table.rounds = 0;
        if self.claim == Some(nonce) {
            self.lead()?;
        }
        Ok(())
    }

    fn lead(&mut self) -> Result<()> {
        tracing::info!("this node is now the leader");
        self.setup.liveness.reset_heartbeats();
        self.engine.lead(self.setup.now(), self.applied.table.stamps)?;
        self.patience = Patience::new(self.setup.now());
        // A store that has left another cluster may have jobs that were held there.
        let sessions = &self.applied.table.sessions;
        self.engine.disconnect_all(self.setup.now(), |client| {
            !sessions.contains_key(&NodeSession::of(client).0)
        })?;
        self.leadership = Some(Leadership::new(self.applied.table.clone()));
        if let Some(admin) = self.setup.config.first_admin.clone()
            && !self.engine.server_policies().has_users()
        {
            let writes = vec![Write::SetPolicy(admin.key(), Some(admin))];
            let command = Command::Commit(Commit { writes, ..Commit::default() });
            self.engine.handle(self.setup.now(), DatabaseId::DEFAULT, ClientId::SERVER, command)?;
        }
        Ok(())
    }

    /// Applies another node's round, and seals it only if that cannot wait.
    fn follow(&mut self, pieces: &[Bytes]) -> Result<(RoundOutput, Option<Sealed>)> {
        let Round { now, changes, output: RoundOutput { table, outputs, signals } } = match pieces {
            [whole] => format::decode(whole)?,
            _ => format::decode(&pieces.concat())?,
        };
        let sets_policy = changes.iter().any(|change| matches!(change, Change::SetPolicy(..)));
        let now = self.setup.now().max(now);
        let forwarder = &self.forwarder;
        let delivered = self.engine.follow(now, changes, |client| forwarder.serves(client))?;
        let mut delivered: FxHashMap<_, _> =
            delivered.into_iter().map(|job| (counter(&job), job)).collect();
        let own = outputs.into_iter().filter(|(client, _)| forwarder.serves(*client));
        let outputs =
            own.map(|(client, it)| Some((client, it.filled(|job| delivered.remove(&job))?)));
        let outputs = outputs
            .collect::<Option<_>>()
            .ok_or_else(|| Fault::Store("a round lacks a delivery".into()))?;

        let unsaved = self.unsaved.get_or_insert_with(Unsaved::new);
        unsaved.bytes += pieces.iter().map(Bytes::len).sum::<usize>();
        let wants_view = self.forwarder.wanted_views().next().is_some();
        let is_due = sets_policy || unsaved.is_due() || wants_view;
        Ok((RoundOutput { table, outputs, signals }, is_due.then(|| self.seal())))
    }

    /// Saves a committed round if it has been sealed, and then tells this node's clients of it.
    async fn release(&mut self, output: RoundOutput, sealed: Option<Sealed>) -> Result<()> {
        self.applied.table = output.table;
        let views = match sealed {
            Some(sealed) => self.save(sealed).await?,
            None => None,
        };
        for signal in output.signals {
            (self.setup.config.on_signal)(signal);
        }
        let had_joined = self.forwarder.has_joined();
        let table = &self.applied.table;
        self.forwarder.receive(table, output.outputs, views);
        if !had_joined && self.forwarder.has_joined() {
            self.setup.liveness.note_majority();
            tracing::info!("serving as node {}, under node {}", self.setup.node, table.leader);
        }
        self.engine.committed(self.setup.now());
        self.patience.note_committed(self.setup.now());
        Ok(())
    }
}
