//! The task that owns a node's engine and store. It applies the log, and decides while it leads.

mod apply;
mod save;
mod setup;

pub use setup::{Instruction, Outgoing, ReplicaConfig, Setup, ToPropose};

use super::forwarder::Forwarder;
use super::leadership::Leadership;
use super::raft::Applied;
use super::round::{Forwarded, Proposal, RoundOutput};
use crate::queue::engine::Engine;
use crate::queue::job::Epoch;
use crate::queue::runtime::{Committer, Meters, Request, Signal};
use crate::queue::store::{Reader, Result};
use save::{Sealed, Unsaved};
use setup::load;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

/// How often the contact with other nodes is looked at.
const MAX_SLEEP: Duration = Duration::from_millis(100);
const MAX_REQUESTS_PER_TURN: usize = 1024;

pub struct Replica {
    setup: Setup,
    engine: Engine<Reader>,
    committer: Committer,
    forwarder: Forwarder,
    applied: Applied,
    pieces: Vec<bytes::Bytes>,
    /// The nonce of this node's claim, from when it is proposed until its leadership ends.
    claim: Option<u64>,
    leadership: Option<Leadership>,
    proposed: Option<(RoundOutput, Sealed)>,
    unsaved: Option<Unsaved>,
    meters: Meters,
    stop_by: Option<Instant>,
    is_detaching: bool,
}

impl Replica {
    pub async fn new(
        setup: Setup,
        committer: Committer,
        is_serving: watch::Sender<bool>,
    ) -> Result<Self> {
        let applied = setup.applied.borrow().clone();
        setup.activate(applied.version())?;
        let (engine, forwarder) = (load(&setup).await?, Forwarder::new(setup.node, is_serving));
        let (pieces, claim, leadership, proposed, unsaved, meters, stop_by) = Default::default();
        Ok(Self {
            setup,
            engine,
            committer,
            forwarder,
            applied,
            pieces,
            claim,
            leadership,
            proposed,
            unsaved,
            meters,
            stop_by,
            is_detaching: false,
        })
    }

    /// Gives what should outlive a hand-over: the jobs are slow to free, and Raft stops if its
    /// orders are dropped.
    pub async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<Request>,
        mut instructions: mpsc::UnboundedReceiver<Instruction>,
    ) -> Result<impl Send> {
        let mut requests = Vec::new();
        loop {
            let until_tick =
                self.engine.next_tick().map_or(MAX_SLEEP, |tick| tick.since(self.setup.now()));
            if until_tick.is_zero() {
                tokio::task::yield_now().await;
            }
            tokio::select! {
                Some(instruction) = instructions.recv() => self.carry_out(instruction).await?,
                1.. = inbox.recv_many(&mut requests, MAX_REQUESTS_PER_TURN) => {}
                () = tokio::time::sleep(until_tick.min(MAX_SLEEP)) => {}
            }
            if self.leadership.is_some() {
                self.engine.set_headroom(self.setup.now(), self.setup.space.headroom())?;
            }
            self.engine.tick(self.setup.now())?;
            if let Some(leadership) = &mut self.leadership {
                leadership.collect_events(&mut self.engine);
            }
            requests.drain(..).try_for_each(|request| self.serve(request))?;
            if self
                .stop_by
                .is_some_and(|limit| !self.forwarder.has_joined() || Instant::now() >= limit)
            {
                break;
            }
            self.check_peers()?;
            self.forward()?;
            self.propose();
            if self.unsaved.as_ref().is_some_and(Unsaved::is_due) {
                self.save_followed().await?;
            }
        }
        inbox.close();
        std::iter::from_fn(|| inbox.try_recv().ok()).try_for_each(|request| self.serve(request))?;
        self.forwarder.close();
        self.save_followed().await?;
        if self.is_detaching {
            self.committer.writer().become_single()?;
        } else if self.applied.last.is_some() {
            self.committer.writer().note_applied(&self.applied);
        }
        self.committer.close().map(|()| (self.engine, instructions))
    }

    fn serve(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Fail(fault) => return Err(fault),
            _ if self.stop_by.is_some() => request.dismiss(),
            Request::Attach(client, mailbox) => self.forwarder.attach(client, mailbox),
            Request::Command(client, command, to) => self.forwarder.command(client, command, to),
            // Anyone can send a cancel request, and none waits for it.
            Request::Signal(Signal { secret: Some(_), .. }) if self.forwarder.is_crowded() => {}
            Request::Signal(signal) => self.forwarder.tell(Forwarded::Signal(signal)),
            Request::View(to) => self.forwarder.view(to),
            Request::Meters(to) => drop(to.send(self.meters.reading(&self.engine))),
            Request::Stop => {
                self.stop_by = Some(Instant::now() + self.setup.liveness.timeout);
                self.forwarder.tell(Forwarded::Leave);
            }
            Request::Restore(..) | Request::Restored => {}
        }
        Ok(())
    }

    fn check_peers(&mut self) -> Result<()> {
        let liveness = &self.setup.liveness;
        liveness.note_turn();
        if self.forwarder.has_joined() && !liveness.has_majority() {
            tracing::warn!("this node cannot reach a majority, so it has ended its sessions");
            self.forwarder.close();
        }
        if let Some(leadership) = &mut self.leadership {
            // A node session that ended in the round that began it would leave its node waiting to join.
            let (own, applied) = (self.setup.node, &self.applied);
            leadership.end_sessions(&mut self.engine, self.setup.now(), |session, it| {
                let is_gone = liveness.has_lost(it.node) || applied.has_removed(it.node);
                applied.table.sessions.contains_key(&session) && it.node != own && is_gone
            })?;
        }
        if self.claim.is_none() && liveness.is_leading() {
            let (node, nonce) = (self.setup.node, *self.claim.insert(fastrand::u64(..)));
            let stamps = self.setup.epoch.max(Epoch::at(self.setup.now()));
            let claim = Proposal::Claim { node, nonce, stamps };
            let _ = self.setup.proposals.send((nonce, ToPropose::Claim(claim)));
        }
        Ok(())
    }

    fn forward(&mut self) -> Result<()> {
        let table = &self.applied.table;
        while let Some(batch) = self.forwarder.next_batch(table) {
            if let Some(leadership) = &mut self.leadership {
                leadership.receive(&mut self.engine, self.setup.now(), batch)?;
            } else {
                let belongs_to = (table.leadership, self.forwarder.nonce);
                let _ = self.setup.outgoing.send((batch, table.leader, belongs_to));
            }
        }
        Ok(())
    }

    /// One round is in the log at a time, and the next gathers behind it.
    fn propose(&mut self) {
        if let (Some(leadership), Some(nonce), None) =
            (&self.leadership, self.claim, &self.proposed)
            && leadership.has_output(&self.engine)
            && let sealed = self.seal()
            && let Some(leadership) = &mut self.leadership
        {
            let (round, output) = leadership.close_round(&mut self.engine, self.setup.now());
            let _ = self.setup.proposals.send((nonce, ToPropose::Round(round)));
            self.proposed = Some((output, sealed));
        }
    }
}
