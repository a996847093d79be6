//! The task that owns a node's engine and store. It applies the log, and decides while it leads.

mod apply;
mod save;
mod setup;

pub use setup::{Mail, Motion, Order, Setup, Tuning};

use super::desk::Desk;
use super::raft::Applied;
use super::reign::Reign;
use super::round::{Ask, News, Proposal};
use crate::engine::Engine;
use crate::job::Epoch;
use crate::runtime::{Committer, Meters, Request, Signal};
use crate::store::{Reader, Result};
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
    desk: Desk,
    applied: Applied,
    pieces: Vec<bytes::Bytes>,
    /// The nonce of this node's claim, from when it is proposed until its reign ends.
    claim: Option<u64>,
    reign: Option<Reign>,
    proposed: Option<(News, Sealed)>,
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
        let (engine, desk) = (load(&setup).await?, Desk::new(setup.node, is_serving));
        let (pieces, claim, reign, proposed, unsaved, meters, stop_by) = Default::default();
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
            if self.reign.is_some() {
                self.engine.set_headroom(self.setup.now(), self.setup.space.headroom())?;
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
            if self.unsaved.as_ref().is_some_and(Unsaved::is_due) {
                self.save_followed().await?;
            }
        }
        inbox.close();
        std::iter::from_fn(|| inbox.try_recv().ok()).try_for_each(|request| self.serve(request))?;
        self.desk.close();
        self.save_followed().await?;
        if self.is_detaching {
            self.committer.writer().become_single()?;
        } else if self.applied.last.is_some() {
            self.committer.writer().note_applied(&self.applied);
        }
        self.committer.close().map(|()| (self.engine, orders))
    }

    fn serve(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Fail(fault) => return Err(fault),
            _ if self.stop_by.is_some() => request.dismiss(),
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
            let stamps = self.setup.epoch.max(Epoch::at(self.setup.now()));
            let claim = Proposal::Claim { node, nonce, stamps };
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
        if let (Some(reign), Some(nonce), None) = (&self.reign, self.claim, &self.proposed)
            && reign.has_news(&self.engine)
            && let sealed = self.seal()
            && let Some(reign) = &mut self.reign
        {
            let (round, news) = reign.close_round(&mut self.engine, self.setup.now());
            let _ = self.setup.motions.send((nonce, Motion::Round(round)));
            self.proposed = Some((news, sealed));
        }
    }
}
