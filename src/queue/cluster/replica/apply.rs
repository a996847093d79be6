//! Carries out what Raft has decided.

use super::save::{Sealed, Unsaved};
use super::{Instruction, Replica, load};
use crate::queue::cluster::leadership::Leadership;
use crate::queue::cluster::output::counter;
use crate::queue::cluster::raft::Entry;
use crate::queue::cluster::round::{NodeSession, Proposal, RequestBatch, Round, RoundOutput};
use crate::queue::engine::{Change, Command, Commit, Write};
use crate::queue::format;
use crate::queue::job::{ClientId, Epoch, JobId};
use crate::queue::store::{Batch, Fault, Flow, Result};
use bytes::Bytes;
use openraft::EntryPayload;
use rustc_hash::FxHashMap;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

impl Replica {
    pub(super) async fn carry_out(&mut self, instruction: Instruction) -> Result<()> {
        match instruction {
            Instruction::Apply(entry, done) => {
                self.apply(entry).await.map(|()| _ = done.send(()))?
            }
            Instruction::RequestBatch(batch, to) => {
                if let RequestBatch::Join { node, .. } = batch {
                    self.setup.liveness.note_heartbeat(node);
                }
                let taken = self
                    .leadership
                    .as_mut()
                    .map(|it| it.receive(&mut self.engine, self.setup.now(), batch));
                let _ = to.send(taken.transpose()?.unwrap_or(false));
            }
            Instruction::Capture(to) => {
                self.save_followed().await?;
                self.commit(Batch::default().into()).await?;
                let _ = to.send((self.applied.clone(), self.setup.reader.snapshot().export()));
            }
            Instruction::Install(staged, done) => {
                // The outcomes of its requests are among the entries that it will never see.
                self.forwarder.close();
                self.committer.run(|writer| writer.install(staged)).await?;
                self.applied = self.setup.reader.snapshot().applied()?.unwrap_or_default();
                self.setup.activate(self.applied.version())?;
                self.setup.applied.send_replace(self.applied.clone());
                self.pieces.clear();
                self.reload().await?;
                let _ = done.send(());
            }
            Instruction::Refused(nonce) if self.claim == Some(nonce) => self.step_down().await?,
            Instruction::Refused(_) => {}
            Instruction::Detach => (self.is_detaching, self.stop_by) = (true, Some(Instant::now())),
            Instruction::Quit => self.stop_by = Some(Instant::now()),
        }
        Ok(())
    }

    /// The engine may hold decisions that the log never will, so it is read from the store again.
    async fn step_down(&mut self) -> Result<()> {
        self.claim = None;
        if self.leadership.is_some() { self.reload().await } else { Ok(()) }
    }

    async fn reload(&mut self) -> Result<()> {
        (self.claim, self.leadership, self.proposed, self.unsaved) = Default::default();
        self.setup.liveness.set_loading(true);
        // The old jobs are freed meanwhile, so that memory does not double.
        let blank = self.setup.engine(Flow::default(), JobId(1));
        let stale = std::mem::replace(&mut self.engine, blank);
        spawn_blocking(|| drop(stale));
        self.engine = load(&self.setup).await?;
        self.setup.liveness.set_loading(false);
        Ok(())
    }

    async fn apply(&mut self, Entry { log_id, payload }: Entry) -> Result<()> {
        let (mut pieces, table) = (std::mem::take(&mut self.pieces), &self.applied.table);
        let mut round_end = None;
        match payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => self.applied.set_members(log_id, members),
            EntryPayload::Normal(Proposal::Activate(version)) => {
                let version = version.max(self.applied.version());
                self.setup.activate(version)?;
                self.applied.activated = Some(version);
                tracing::info!("the cluster now writes version {version} of the formats");
            }
            EntryPayload::Normal(Proposal::Claim { node, nonce, stamps }) => {
                self.save_followed().await?;
                if self.leadership.is_some() {
                    self.step_down().await?;
                }
                let table = &mut self.applied.table;
                table.stamps = stamps.max(Epoch(table.stamps.0 + 1));
                (table.leadership, table.leader, table.rounds) = (log_id.index, node, 0);
                if self.claim == Some(nonce) {
                    self.lead()?;
                }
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
                round_end = Some(match self.proposed.take() {
                    Some((output, sealed)) => (output, Some(sealed)),
                    None => self.follow(&pieces)?,
                });
            }
            // Another entry has come between its pieces.
            EntryPayload::Normal(Proposal::Piece { leadership, .. })
                if leadership == table.leadership =>
            {
                if self.leadership.is_some() {
                    self.step_down().await?;
                }
            }
            EntryPayload::Normal(Proposal::Piece { .. }) => {}
        }
        self.applied.last = Some(log_id);
        if let Some((output, sealed)) = round_end {
            self.release(output, sealed).await?;
        }
        self.setup.applied.send_replace(self.applied.clone());
        Ok(())
    }

    fn lead(&mut self) -> Result<()> {
        tracing::info!("this node is now the leader");
        self.setup.liveness.reset_heartbeats();
        self.engine.lead(self.applied.table.stamps);
        // A store that has left another cluster may have jobs that were held there.
        let sessions = &self.applied.table.sessions;
        self.engine.disconnect_all(self.setup.now(), |client| {
            !sessions.contains_key(&NodeSession::of(client).0)
        })?;
        self.leadership = Some(Leadership::new(self.applied.table.clone()));
        if let Some(admin) = self.setup.config.first_admin.clone()
            && !self.engine.policies().has_users()
        {
            let writes = vec![Write::SetPolicy(admin.key(), Some(admin))];
            let command = Command::Commit(Commit { writes, ..Commit::default() });
            self.engine.handle(self.setup.now(), ClientId::SERVER, command)?;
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
        let (now, forwarder) = (self.setup.now().max(now), &self.forwarder);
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
        let is_due = sets_policy || unsaved.is_due() || self.forwarder.wants_view();
        Ok((RoundOutput { table, outputs, signals }, is_due.then(|| self.seal())))
    }

    async fn release(&mut self, output: RoundOutput, sealed: Option<Sealed>) -> Result<()> {
        self.applied.table = output.table;
        let view = match sealed {
            Some(sealed) => self.save(sealed).await?,
            None => None,
        };
        output.signals.into_iter().for_each(&self.setup.config.on_signal);
        let (had_joined, table) = (self.forwarder.has_joined(), &self.applied.table);
        self.forwarder.receive(table, output.outputs, view);
        if !had_joined && self.forwarder.has_joined() {
            self.setup.liveness.note_majority();
            tracing::info!("serving as node {}, under node {}", self.setup.node, table.leader);
        }
        self.engine.committed(self.setup.now());
        Ok(())
    }
}
