//! The task that owns a node's engine and store. It applies the log, and decides while it leads.
//!
//! The store holds only rounds that Raft has committed, and no client hears of a round before that.
//! The leader's engine alone runs ahead of the log. A round goes this way:
//!
//! | Step | If the leader crashes |
//! |---|---|
//! | Each node forwards requests, and the leader runs them on its engine. | They have had no effect, and the other nodes send theirs to the next leader. |
//! | `propose` seals the engine's batch, holds it back, and sends the round to the log in pieces. | The round counts if the next leader's log has its last piece. If not, it is void, as above. |
//! | Raft commits the last piece. Each node applies the round (`apply`), and answers its own clients. | The other nodes' clients hear all the same, as their replies are in the log. |
//! | Each node writes the round to its store (`save`): the leader before it answers, a follower often later. | A node that restarts applies the log again from its last checkpoint. |
//!
//! A few small rounds can be on their way at once, so that a request does not wait out the trip of
//! the round before it. Each rests on those before it, and counts only if they do.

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
use crate::queue::runtime::{
    Committer, LAG_POLL_PERIOD, MAX_REQUESTS_PER_TURN, Meters, Patience, Request, Signal,
};
use crate::queue::store::{Reader, Result};
use save::{Sealed, Unsaved};
use setup::{Generation, load};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

/// How often the contact with other nodes is looked at.
const MAX_SLEEP: Duration = Duration::from_millis(100);
const MAX_ROUNDS_IN_LOG: usize = 3;
/// Rounds with this many writes keep the nodes busy, so another behind them would only wait.
const MAX_OVERLAPPED_WRITES: usize = 400;

/// The half of a node that runs on the event loop.
pub struct Replica {
    setup: Setup,
    engine: Engine<Reader>,
    patience: Patience,
    committer: Committer,
    forwarder: Forwarder,
    applied: Applied,
    /// Those of the next round that have been committed so far.
    pieces: Vec<bytes::Bytes>,
    /// The nonce of this node's claim, from when it is proposed until its leadership ends.
    claim: Option<u64>,
    /// Set from when that claim is applied.
    leadership: Option<Leadership>,
    /// The rounds that this leader has sent to the log, and has yet to see committed, oldest first.
    proposed: VecDeque<(RoundOutput, Sealed)>,
    unsaved: Option<Unsaved>,
    meters: Meters,
    /// Once it is stopping, how long it may wait for the log to end its node session.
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
        let engine = load(&setup).await?;
        let forwarder = Forwarder::new(setup.node, is_serving);
        Ok(Self {
            patience: Patience::new(setup.now()),
            setup,
            engine,
            committer,
            forwarder,
            applied,
            pieces: Vec::new(),
            claim: None,
            leadership: None,
            proposed: VecDeque::new(),
            unsaved: None,
            meters: Meters::default(),
            stop_by: None,
            is_detaching: false,
        })
    }

    /// Gives what should outlive a hand-over: the jobs are slow to free, and Raft stops if its
    /// instructions are dropped.
    pub async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<Request>,
        mut instructions: mpsc::UnboundedReceiver<Instruction>,
    ) -> Result<impl Send> {
        let mut requests = Vec::new();
        loop {
            let until_tick = self
                .patience
                .next_tick(&self.engine)
                .map_or(MAX_SLEEP, |tick| tick.since(self.setup.now()));
            let until_tick = if self.wants_empty_commit() { Duration::ZERO } else { until_tick };
            let longest = if self.engine.must_slow_down { LAG_POLL_PERIOD } else { MAX_SLEEP };
            if until_tick.is_zero() {
                tokio::task::yield_now().await;
            }
            tokio::select! {
                Some(instruction) = instructions.recv() => self.carry_out(instruction).await?,
                1.. = inbox.recv_many(&mut requests, MAX_REQUESTS_PER_TURN) => {}
                () = tokio::time::sleep(until_tick.min(longest)) => {}
            }
            self.tick()?;
            for request in requests.drain(..) {
                self.serve(request)?;
            }
            if self.may_stop() {
                break;
            }
            self.setup.liveness.note_turn();
            self.check_majority();
            self.end_lost_sessions()?;
            self.claim_if_elected();
            self.forward()?;
            self.end_overdue()?;
            self.propose();
            if self.unsaved.as_ref().is_some_and(Unsaved::is_due) {
                self.save_followed().await?;
            } else if self.wants_empty_commit() {
                self.commit(Arc::default()).await?;
            }
            if let Some(remains) = self.engine.take_remains() {
                tokio::task::spawn_blocking(|| drop(remains));
            }
        }
        inbox.close();
        while let Ok(request) = inbox.try_recv() {
            self.serve(request)?;
        }
        self.forwarder.close();
        self.save_followed().await?;
        if self.is_detaching {
            self.committer.writer().become_single()?;
        } else if self.applied.last.is_some() {
            self.committer.writer().note_applied(&self.applied);
        }
        self.committer.close()?;
        Ok((self.engine, instructions))
    }

    fn tick(&mut self) -> Result<()> {
        if let (now, Some(step)) = self.setup.config.clock.take_step() {
            self.patience.step_clock(now, step, &mut self.engine)?;
        }
        // Only a leader has work to put off.
        self.engine.must_slow_down = false;
        if let Some(leadership) = &self.leadership {
            let mut serving = leadership.table.sessions.values();
            self.engine.must_slow_down = self.setup.reader.is_lagging()
                || serving.any(|session| self.setup.liveness.is_behind(session.node));
            self.engine.set_headroom(self.setup.now(), self.setup.space.headroom())?;
        }
        self.engine.tick(self.setup.now())?;
        if let Some(leadership) = &mut self.leadership {
            leadership.collect_events(&mut self.engine);
        }
        Ok(())
    }

    fn end_overdue(&mut self) -> Result<()> {
        let Some(leadership) = &mut self.leadership else { return Ok(()) };
        self.patience.look(self.setup.now(), &mut self.engine)?;
        leadership.collect_events(&mut self.engine);
        Ok(())
    }

    /// A stop waits for the round that ends the node session, which tells each client its outcome.
    fn may_stop(&self) -> bool {
        self.stop_by.is_some_and(|limit| !self.forwarder.has_joined() || Instant::now() >= limit)
    }

    fn serve(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Fail(fault) => return Err(fault),
            _ if self.stop_by.is_some() => request.dismiss(),
            Request::Attach(client, mailbox) => self.forwarder.attach(client, mailbox),
            Request::Command(database, client, command, to) => {
                self.forwarder.command(database, client, command, to)
            }
            // Anyone can send a cancel request, and none waits for it.
            Request::Signal(Signal { secret: Some(_), .. }) if self.forwarder.is_crowded() => {}
            Request::Signal(signal) => self.forwarder.tell(Forwarded::Signal(signal)),
            Request::View(wanted, to) => self.forwarder.view(wanted, to),
            Request::Meters(to) => {
                let _ = to.send(self.meters.reading(&self.engine));
            }
            Request::Stop => {
                self.stop_by = Some(Instant::now() + self.setup.liveness.timeout);
                self.forwarder.tell(Forwarded::Leave);
            }
            Request::Restore(..) | Request::Restored => {}
        }
        Ok(())
    }

    /// A node that is out of touch ends its clients, as the leader is about to give their jobs away.
    fn check_majority(&mut self) {
        if self.forwarder.has_joined() && !self.setup.liveness.has_majority() {
            tracing::warn!("this node cannot reach a majority, so it has ended its sessions");
            self.forwarder.close();
        }
    }

    /// A leader ends the node sessions of other nodes that have gone silent, or been removed.
    fn end_lost_sessions(&mut self) -> Result<()> {
        let Some(leadership) = &mut self.leadership else { return Ok(()) };
        let own = self.setup.node;
        let liveness = &self.setup.liveness;
        let applied = &self.applied;
        leadership.end_sessions(&mut self.engine, self.setup.now(), |session, it| {
            let is_gone = liveness.has_lost(it.node) || applied.has_removed(it.node);
            // One that ended in the round that began it would leave its node waiting to join.
            applied.table.sessions.contains_key(&session) && it.node != own && is_gone
        })
    }

    /// To be elected is not yet to lead. That begins when the claim is applied.
    fn claim_if_elected(&mut self) {
        if self.claim.is_none() && self.setup.liveness.is_leading() {
            let nonce = fastrand::u64(..);
            self.claim = Some(nonce);
            let stamps = self.setup.epoch.max(Epoch::at(self.setup.now()));
            let claim = Proposal::Claim { node: self.setup.node, nonce, stamps };
            let _ = self.setup.proposals.send((nonce, ToPropose::Claim(claim)));
        }
    }

    /// Passes the requests of this node's clients to the leader, which may be this node.
    fn forward(&mut self) -> Result<()> {
        let table = &self.applied.table;
        while let Some(batch) = self.forwarder.next_batch(table) {
            if let Some(leadership) = &mut self.leadership {
                leadership.receive(&mut self.engine, self.setup.now(), batch)?;
            } else {
                let generation =
                    Generation { leadership: table.leadership, nonce: self.forwarder.nonce };
                let _ =
                    self.setup.outgoing.send(Outgoing { batch, leader: table.leader, generation });
            }
        }
        Ok(())
    }

    /// Sends the round that has gathered to the log, unless enough is on its way there.
    fn propose(&mut self) {
        let (Some(leadership), Some(nonce)) = (&self.leadership, self.claim) else { return };
        let writes: usize = self.proposed.iter().map(|(_, sealed)| sealed.writes()).sum();
        let is_log_busy =
            self.proposed.len() == MAX_ROUNDS_IN_LOG || writes > MAX_OVERLAPPED_WRITES;
        if is_log_busy || !leadership.has_output(&self.engine) {
            return;
        }
        self.patience.note_sealed(self.setup.now());
        let sealed = self.seal();
        let Some(leadership) = &mut self.leadership else { return };
        let (round, output) = leadership.close_round(&mut self.engine, self.setup.now());
        let _ = self.setup.proposals.send((nonce, ToPropose::Round(round)));
        self.proposed.push_back((output, sealed));
    }
}
