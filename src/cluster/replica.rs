//! The task that owns a node's engine and store. It applies the log, and decides while it leads.

use super::desk::Desk;
use super::raft::{Applied, Entry};
use super::reign::Reign;
use super::round::{Ask, NodeId, Parcel, Proposal, Round, Shift};
use super::touch::Touch;
use crate::engine::{Command, Commit, Engine, Memory, Reply, Role, Start, View, Write};
use crate::job::{ClientId, Epoch, JobId, MICROS_PER_SECOND, Timestamp};
use crate::policy::{Policies, Policy};
use crate::runtime::{Committer, Meters, Request, Signal};
use crate::store::{self, Batch, Chunks, Directory, Fault, Flow, Reader, Result, record};
use openraft::EntryPayload;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

/// How often the contact with other nodes is looked at.
const MAX_SLEEP: Duration = Duration::from_millis(100);
const MAX_REQUESTS_PER_TURN: usize = 1024;

/// What the Raft threads ask of it.
pub enum Order {
    Apply(Entry, oneshot::Sender<()>),
    Parcel(Parcel, oneshot::Sender<bool>),
    /// Gives all that is in the store, after a sync if that is asked for.
    Capture(bool, oneshot::Sender<(Applied, Chunks)>),
    Install(Chunks, oneshot::Sender<()>),
    /// Raft has refused what was proposed under this nonce.
    Refused(u64),
    /// The node has been removed, and will get no more of the log.
    Quit,
    /// Quits, and leaves the store as a single server's.
    Detach,
}

/// What it asks of them.
pub enum Motion {
    Claim(Proposal),
    Round(Arc<Round>),
}

/// A parcel, the node that it is for, and the reign and nonce that it belongs to.
pub type Mail = (Parcel, NodeId, (u64, u64));

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

pub type OnSignal = Box<dyn Fn(Signal) + Send + Sync>;

pub struct Setup {
    pub node: NodeId,
    pub clock: Clock,
    pub on_signal: OnSignal,
    pub reader: Reader,
    /// Later than any that the store had as a single server.
    pub epoch: Epoch,
    pub directory: Arc<Directory>,
    pub keep_completed: Duration,
    pub cache_bytes: usize,
    /// Is created by a leader that finds no users.
    pub first_admin: Option<Policy>,
    pub touch: Arc<Touch>,
    pub motions: mpsc::UnboundedSender<(u64, Motion)>,
    pub mail: mpsc::UnboundedSender<Mail>,
    pub users: watch::Sender<Policies>,
    /// As of the last entry that was not part of an unfinished round.
    pub applied: watch::Sender<Applied>,
}

impl Setup {
    fn now(&self) -> Timestamp {
        (self.clock)()
    }

    fn engine(&self, flow: Flow, next_id: JobId) -> Engine<Reader> {
        let Self { keep_completed, cache_bytes, .. } = *self;
        let (epoch, now, seed) = (Epoch::CLUSTER, self.now(), fastrand::u64(..));
        let start = Start { epoch, next_id, now, flow, seed, keep_completed, cache_bytes };
        Engine::new(self.reader.clone(), start).with_role(Role::Follower)
    }
}

/// A round, and what is needed to release it once it is in the store.
struct Sealed {
    round: Arc<Round>,
    batch: Arc<Batch>,
    memory: Option<Memory>,
    users: Option<Policies>,
}

pub struct Replica {
    setup: Setup,
    engine: Engine<Reader>,
    committer: Committer,
    desk: Desk,
    applied: Applied,
    pieces: Vec<bytes::Bytes>,
    /// The nonce of this node's claim, from when it is proposed until its reign ends.
    claim: Option<u64>,
    reign: Option<Reign>,
    proposed: Option<Sealed>,
    meters: Meters,
    stop_by: Option<Instant>,
}

/// An engine that holds what the store does, and nothing more.
async fn load(setup: &Setup) -> Result<Engine<Reader>> {
    let (flow, next_id, mut recovery) = store::contents(&setup.reader, &setup.directory)?;
    setup.users.send_replace(flow.policies.clone());
    let (mut engine, clock) = (setup.engine(flow, next_id), setup.clock.clone());
    let restore = move || {
        while let Some(jobs) = recovery.next_jobs()? {
            engine.restore(clock(), jobs);
        }
        engine.finish_restoring(clock()).map(|()| engine)
    };
    spawn_blocking(restore).await.map_err(|cause| Fault::Store(cause.to_string()))?
}

impl Replica {
    pub async fn new(
        setup: Setup,
        committer: Committer,
        is_serving: watch::Sender<bool>,
    ) -> Result<Self> {
        let (engine, desk) = (load(&setup).await?, Desk::new(setup.node, is_serving));
        let applied = setup.applied.borrow().clone();
        let (pieces, claim, reign, proposed, meters, stop_by) = Default::default();
        Ok(Self {
            setup,
            engine,
            committer,
            desk,
            applied,
            pieces,
            claim,
            reign,
            proposed,
            meters,
            stop_by,
        })
    }

    /// Gives what should outlive a hand-over: the jobs are slow to free, and Raft stops if its
    /// orders are dropped.
    pub async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<Request>,
        mut orders: mpsc::UnboundedReceiver<Order>,
    ) -> Result<impl Send> {
        let mut requests = Vec::new();
        loop {
            let until_tick =
                self.engine.next_tick().map_or(MAX_SLEEP, |tick| tick.since(self.setup.now()));
            if until_tick.is_zero() {
                tokio::task::yield_now().await;
            }
            tokio::select! {
                Some(order) = orders.recv() => self.obey(order).await?,
                1.. = inbox.recv_many(&mut requests, MAX_REQUESTS_PER_TURN) => {}
                () = tokio::time::sleep(until_tick.min(MAX_SLEEP)) => {}
            }
            self.engine.tick(self.setup.now())?;
            if let Some(reign) = &mut self.reign {
                reign.collect_events(&mut self.engine);
            }
            requests.drain(..).try_for_each(|request| self.serve(request))?;
            if self.stop_by.is_some_and(|limit| !self.desk.has_joined() || Instant::now() >= limit)
            {
                break;
            }
            self.mind_peers()?;
            self.forward()?;
            self.propose();
        }
        inbox.close();
        std::iter::from_fn(|| inbox.try_recv().ok()).try_for_each(|request| self.serve(request))?;
        self.desk.close();
        match self.applied.last {
            Some(_) => self.committer.writer().note_applied(&self.applied)?,
            None => self.committer.writer().forget_applied(),
        }
        self.committer.close().map(|()| (self.engine, orders))
    }

    fn serve(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Fail(fault) => return Err(fault),
            Request::Command(_, _, Some(to)) if self.stop_by.is_some() => {
                drop(to.send(Reply::Dismissed))
            }
            _ if self.stop_by.is_some() => {}
            Request::Attach(client, mailbox) => self.desk.attach(client, mailbox),
            Request::Command(client, command, to) => self.desk.command(client, command, to),
            // Anyone can send a cancel request, and none waits for it.
            Request::Signal(Signal { secret: Some(_), .. }) if self.desk.is_crowded() => {}
            Request::Signal(signal) => self.desk.tell(Ask::Signal(signal)),
            Request::View(to) => self.desk.view(to),
            Request::Meters(to) => drop(to.send(self.meters.reading(&self.engine))),
            Request::Stop => {
                self.stop_by = Some(Instant::now() + self.setup.touch.timeout);
                self.desk.tell(Ask::Leave);
            }
            Request::Restore(..) | Request::Restored => {}
        }
        Ok(())
    }

    fn mind_peers(&mut self) -> Result<()> {
        let touch = &self.setup.touch;
        touch.note_turn();
        if self.desk.has_joined() && !touch.has_majority() {
            tracing::warn!("this node cannot reach a majority, so it has ended its sessions");
            self.desk.close();
        }
        if let Some(reign) = &mut self.reign {
            // A shift that ended in the round that began it would leave its node waiting to join.
            let (own, applied) = (self.setup.node, &self.applied);
            reign.expel(&mut self.engine, self.setup.now(), |shift, it| {
                let is_gone = touch.has_lost(it.node) || applied.has_removed(it.node);
                applied.roster.shifts.contains_key(&shift) && it.node != own && is_gone
            })?;
        }
        if self.claim.is_none() && touch.is_leading() {
            let (node, nonce) = (self.setup.node, *self.claim.insert(fastrand::u64(..)));
            let seconds = u64::try_from(self.setup.now().0 / MICROS_PER_SECOND).unwrap_or(0);
            let claim =
                Proposal::Claim { node, nonce, stamps: self.setup.epoch.max(Epoch(seconds)) };
            let _ = self.setup.motions.send((nonce, Motion::Claim(claim)));
        }
        Ok(())
    }

    fn forward(&mut self) -> Result<()> {
        let roster = &self.applied.roster;
        while let Some(parcel) = self.desk.parcel(roster) {
            match &mut self.reign {
                Some(reign) => drop(reign.take(&mut self.engine, self.setup.now(), parcel)?),
                None => drop(self.setup.mail.send((
                    parcel,
                    roster.leader,
                    (roster.reign, self.desk.nonce),
                ))),
            }
        }
        Ok(())
    }

    /// One round is in the log at a time, and the next gathers behind it.
    fn propose(&mut self) {
        if let (Some(reign), Some(nonce), None) = (&mut self.reign, self.claim, &self.proposed)
            && reign.has_news(&self.engine)
        {
            let batch = self.engine.seal(true);
            let round = Arc::new(reign.close_round(&mut self.engine, self.setup.now()));
            let _ = self.setup.motions.send((nonce, Motion::Round(round.clone())));
            self.proposed = Some(self.sealed(round, batch));
        }
    }

    fn sealed(&mut self, round: Arc<Round>, batch: Arc<Batch>) -> Sealed {
        let memory = self.desk.wants_view().then(|| self.engine.memory());
        let users = batch.changes_users().then(|| self.engine.policies().clone());
        Sealed { round, batch, memory, users }
    }

    async fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Apply(entry, done) => self.apply(entry).await.map(|()| _ = done.send(()))?,
            Order::Parcel(parcel, to) => {
                if let Parcel::Join { node, .. } = parcel {
                    self.setup.touch.note_pulse(node);
                }
                let taken = self
                    .reign
                    .as_mut()
                    .map(|it| it.take(&mut self.engine, self.setup.now(), parcel));
                let _ = to.send(taken.transpose()?.unwrap_or(false));
            }
            Order::Capture(sync, to) => {
                self.commit(if sync { Batch::sync_only() } else { Batch::default() }.into())
                    .await?;
                let _ = to.send((self.applied.clone(), self.setup.reader.snapshot().export()));
            }
            Order::Install(chunks, done) => {
                // The outcomes of its requests are among the entries that it will never see.
                self.desk.close();
                self.committer.run(|writer| writer.replace(chunks)).await?;
                self.applied = self.setup.reader.snapshot().applied()?.unwrap_or_default();
                self.setup.applied.send_replace(self.applied.clone());
                self.pieces.clear();
                self.reload().await?;
                let _ = done.send(());
            }
            Order::Refused(nonce) if self.claim == Some(nonce) => self.abdicate().await?,
            Order::Refused(_) => {}
            Order::Detach => (self.applied.last, self.stop_by) = (None, Some(Instant::now())),
            Order::Quit => self.stop_by = Some(Instant::now()),
        }
        Ok(())
    }

    /// The engine may hold decisions that the log never will, so it is read from the store again.
    async fn abdicate(&mut self) -> Result<()> {
        self.claim = None;
        if self.reign.is_some() { self.reload().await } else { Ok(()) }
    }

    async fn reload(&mut self) -> Result<()> {
        (self.claim, self.reign, self.proposed) = (None, None, None);
        self.setup.touch.set_loading(true);
        // The old jobs are freed meanwhile, so that memory does not double.
        let blank = self.setup.engine(Flow::default(), JobId(1));
        let stale = std::mem::replace(&mut self.engine, blank);
        spawn_blocking(|| drop(stale));
        self.engine = load(&self.setup).await?;
        self.setup.touch.set_loading(false);
        Ok(())
    }

    async fn apply(&mut self, Entry { log_id, payload }: Entry) -> Result<()> {
        let (mut pieces, roster) = (std::mem::take(&mut self.pieces), &self.applied.roster);
        let mut sealed = None;
        match payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => self.applied.set_members(log_id, members),
            EntryPayload::Normal(Proposal::Claim { node, nonce, stamps }) => {
                if self.reign.is_some() {
                    self.abdicate().await?;
                }
                let roster = &mut self.applied.roster;
                roster.stamps = stamps.max(Epoch(roster.stamps.0 + 1));
                (roster.reign, roster.leader, roster.rounds) = (log_id.index, node, 0);
                if self.claim == Some(nonce) {
                    self.lead()?;
                }
            }
            EntryPayload::Normal(Proposal::Piece { reign, round, place, is_last, bytes })
                if (reign, round, place) == (roster.reign, roster.rounds + 1, pieces.len()) =>
            {
                pieces.push(bytes);
                if !is_last {
                    self.pieces = pieces;
                    return Ok(());
                }
                sealed = Some(self.proposed.take().map_or_else(|| self.follow(&pieces), Ok)?);
            }
            // Another entry has come between its pieces.
            EntryPayload::Normal(Proposal::Piece { reign, .. }) if reign == roster.reign => {
                if self.reign.is_some() {
                    self.abdicate().await?;
                }
            }
            EntryPayload::Normal(Proposal::Piece { .. }) => {}
        }
        self.applied.last = Some(log_id);
        if let Some(sealed) = sealed {
            self.release(sealed).await?;
        }
        self.setup.applied.send_replace(self.applied.clone());
        Ok(())
    }

    fn lead(&mut self) -> Result<()> {
        tracing::info!("this node is now the leader");
        self.setup.touch.forgive_all();
        self.engine.lead(self.applied.roster.stamps);
        // A store that has left another cluster may have jobs that were held there.
        let shifts = &self.applied.roster.shifts;
        self.engine.expel(self.setup.now(), |client| !shifts.contains_key(&Shift::of(client).0))?;
        self.reign = Some(Reign::new(self.applied.roster.clone()));
        if let Some(admin) = self.setup.first_admin.clone()
            && !self.engine.policies().has_users()
        {
            let writes = vec![Write::SetPolicy(admin.key(), Some(admin))];
            let command = Command::Commit(Commit { writes, ..Commit::default() });
            self.engine.handle(self.setup.now(), ClientId::SERVER, command)?;
        }
        Ok(())
    }

    fn follow(&mut self, pieces: &[bytes::Bytes]) -> Result<Sealed> {
        let mut round: Round = record::decode(&pieces.concat())?;
        self.engine.follow(self.setup.now().max(round.now), std::mem::take(&mut round.changes))?;
        let batch = self.engine.seal(true);
        Ok(self.sealed(round.into(), batch))
    }

    async fn release(&mut self, Sealed { round, batch, memory, users }: Sealed) -> Result<()> {
        let Round { roster, outcomes, signals, .. } = Arc::unwrap_or_clone(round);
        self.applied.roster = roster;
        // After a restart, a round that was not written is applied again, to no effect.
        if batch.writes() > 0 {
            self.commit(batch.clone()).await?;
        }
        self.meters.count_batch(&batch);
        users.map(|users| self.setup.users.send_replace(users));
        let snapshot = || self.setup.reader.snapshot();
        let view = memory.map(|memory| View { memory: memory.into(), snapshot: snapshot() });
        signals.into_iter().for_each(&self.setup.on_signal);
        let had_joined = self.desk.has_joined();
        self.desk.receive(&self.applied.roster, outcomes, view);
        if !had_joined && self.desk.has_joined() {
            self.setup.touch.note_majority();
            tracing::info!(
                "serving as node {}, under node {}",
                self.setup.node,
                self.applied.roster.leader
            );
        }
        self.engine.committed(self.setup.now());
        Ok(())
    }

    async fn commit(&mut self, batch: Arc<Batch>) -> Result<()> {
        self.committer.writer().note_applied(&self.applied)?;
        if self.committer.start(batch)? { Ok(()) } else { self.committer.finished().await }
    }
}
