//! The side of a node that faces its own sessions. It keeps each request until the log has its
//! outcome, and so can hand everything over to a new leader.

use super::outcome::Outcome;
use super::round::{ASKS_PER_PARCEL, Ask, Attendance, NodeId, Parcel, Roster, Shift};
use crate::engine::{Command, Conflict, Event, Reply, Subscription, View};
use crate::job::ClientId;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

/// A join is repeated, as a stale one that arrives later can undo it unseen.
const JOIN_PERIOD: Duration = Duration::from_secs(1);

enum Replier {
    None,
    Reply(oneshot::Sender<Reply>),
    View(oneshot::Sender<View>),
}

struct Pending {
    ask: Ask,
    replier: Replier,
}

impl Pending {
    /// To drop it instead says that its outcome is unknown.
    fn dismiss(self) {
        if let Replier::Reply(to) = self.replier {
            let _ = to.send(Reply::Dismissed);
        }
    }
}

/// What the leader knows of a session, and would have to be told again.
struct Guest {
    mailbox: mpsc::UnboundedSender<Vec<Event>>,
    subscription: Option<Subscription>,
    waiting: Option<Pending>,
    keys: Keys,
}

#[derive(Clone, Copy, PartialEq)]
enum Keys {
    None,
    Reserved,
    /// The leader that reserved them has gone, so a rival may have written one.
    Lost,
}

pub struct Desk {
    node: NodeId,
    pub nonce: u64,
    shift: Option<Shift>,
    pub is_serving: watch::Sender<bool>,
    /// The reign that requests go to.
    reign: Option<u64>,
    guests: BTreeMap<ClientId, Guest>,
    /// Bounded by its senders: each connection limits what it has under way.
    unhandled: VecDeque<Pending>,
    handled: u64,
    /// How many of the unhandled have been sent.
    sent: usize,
    join_sent_at: Option<Instant>,
}

impl Desk {
    pub fn new(node: NodeId, is_serving: watch::Sender<bool>) -> Self {
        let (shift, reign, guests, unhandled, handled, sent, join_sent_at) = Default::default();
        let nonce = fastrand::u64(..);
        Self {
            node,
            nonce,
            shift,
            is_serving,
            reign,
            guests,
            unhandled,
            handled,
            sent,
            join_sent_at,
        }
    }

    pub fn has_joined(&self) -> bool {
        self.shift.is_some()
    }

    pub fn serves(&self, client: ClientId) -> bool {
        self.shift == Some(Shift::of(client).0)
    }

    /// Ends every session, and asks for a new shift.
    pub fn close(&mut self) {
        self.is_serving.send_replace(false);
        *self = Self::new(self.node, self.is_serving.clone());
    }

    pub fn attach(&mut self, client: ClientId, mailbox: mpsc::UnboundedSender<Vec<Event>>) {
        let guest = Guest { mailbox, subscription: None, waiting: None, keys: Keys::None };
        self.guests.extend(self.has_joined().then_some((client, guest)));
    }

    pub fn command(
        &mut self,
        client: ClientId,
        command: Command,
        to: Option<oneshot::Sender<Reply>>,
    ) {
        match (self.guests.get(&client), command) {
            (Some(guest), Command::Relay(word)) => {
                drop(guest.mailbox.send(vec![Event::Relayed(word)]))
            }
            // It belongs to a shift that has ended.
            (None, _) if client != ClientId::SERVER => drop(to.map(|to| to.send(Reply::Dismissed))),
            (_, command) => {
                let ask = Ask::Command { client, command, wants_reply: to.is_some() };
                self.push(Pending { ask, replier: to.map_or(Replier::None, Replier::Reply) });
            }
        }
    }

    pub fn view(&mut self, to: oneshot::Sender<View>) {
        self.push(Pending { ask: Ask::Barrier, replier: Replier::View(to) });
    }

    pub fn tell(&mut self, ask: Ask) {
        self.push(Pending { ask, replier: Replier::None });
    }

    fn push(&mut self, pending: Pending) {
        if let Ask::Command { client, command, .. } = &pending.ask
            && let Some(guest) = self.guests.get_mut(client).filter(|it| it.keys == Keys::Lost)
        {
            match (command, pending.replier) {
                (Command::Commit(commit), Replier::Reply(to)) if commit.changes_rows() => {
                    return drop(to.send(Reply::Conflict(Conflict::KeyTaken)));
                }
                (command, replier) => {
                    if matches!(command, Command::ReleaseKeys(0)) {
                        guest.keys = Keys::None;
                    }
                    return self.unhandled.push_back(Pending { ask: pending.ask, replier });
                }
            }
        }
        self.unhandled.extend(self.shift.map(|_| pending));
    }

    pub fn is_crowded(&self) -> bool {
        self.unhandled.len() > 10_000
    }

    pub fn wants_view(&self) -> bool {
        self.unhandled.iter().any(|pending| matches!(pending.replier, Replier::View(_)))
    }

    /// What is to be sent to the leader next.
    pub fn parcel(&mut self, roster: &Roster) -> Option<Parcel> {
        if self.reign.replace(roster.reign) != Some(roster.reign) {
            self.start_again();
        }
        let Some(shift) = self.shift else {
            self.join_sent_at.take_if(|at| at.elapsed() > JOIN_PERIOD);
            return self.join_sent_at.is_none().then(|| {
                self.join_sent_at = Some(Instant::now());
                Parcel::Join { node: self.node, nonce: self.nonce }
            });
        };
        let unsent = self.unhandled.range(self.sent..).take(ASKS_PER_PARCEL);
        let asks = unsent.map(|it| it.ask.clone()).take_while_inclusive(|it| !it.is_large());
        let (asks, first) = (asks.collect_vec(), self.handled + self.sent as u64 + 1);
        self.sent += asks.len();
        (!asks.is_empty()).then_some(Parcel::Asks { reign: roster.reign, shift, first, asks })
    }

    /// Nothing that the last reign left unhandled can happen now.
    fn start_again(&mut self) {
        (self.sent, self.join_sent_at) = (0, None);
        let mut again = Vec::new();
        for (&client, guest) in &mut self.guests {
            again.extend(guest.subscription.clone().map(|subscription| {
                let command = Command::Subscribe(subscription);
                Pending {
                    ask: Ask::Command { client, command, wants_reply: false },
                    replier: Replier::None,
                }
            }));
            again.extend(guest.waiting.take());
            guest.keys = if guest.keys == Keys::None { Keys::None } else { Keys::Lost };
        }
        again.extend(std::mem::take(&mut self.unhandled));
        again.into_iter().for_each(|pending| self.push(pending));
    }

    /// Passes on what a round that is now committed says to this node's sessions.
    pub fn receive(
        &mut self,
        roster: &Roster,
        outcomes: Vec<(ClientId, Outcome)>,
        view: Option<View>,
    ) {
        let is_own = |(shift, attendance): &(&Shift, &Attendance)| {
            attendance.nonce == self.nonce && self.shift.is_none_or(|own| own == **shift)
        };
        let own = roster.shifts.iter().find(is_own);
        let Some(shift) = self.shift else {
            self.shift = own.map(|(&shift, _)| shift);
            self.is_serving.send_if_modified(|is| std::mem::replace(is, own.is_some()) != *is);
            return;
        };
        // A shift's last round still has outcomes for it.
        let count = own.map_or(self.sent, |(_, own)| (own.handled - self.handled) as usize);
        let first = self.handled + 1;
        let mut done: Vec<_> = self.unhandled.drain(..count).map(Some).collect();
        (self.handled, self.sent) = (self.handled + count as u64, self.sent - count);
        let gone = self.note_handled(done.iter().flatten());

        let (mut events, mut replies) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (client, outcome) in outcomes {
            let (its_shift, client) = Shift::of(client);
            let guest = self.guests.get_mut(&client);
            match outcome {
                _ if its_shift != shift => {}
                // The end of the shift has undone all its deliveries but the leases.
                Outcome::Reply(number, Some(Reply::Taken(_))) if own.is_none() => {
                    drop(done.get_mut((number - first) as usize).and_then(Option::take));
                }
                Outcome::Event(Event::Taken(jobs)) if own.is_none() && !jobs.is_empty() => {
                    drop(guest.and_then(|guest| guest.waiting.take()));
                }
                Outcome::Event(_) if own.is_none() => {}
                Outcome::Reply(number, reply) => {
                    let pending = done.get_mut((number - first) as usize).and_then(Option::take);
                    match (reply, guest) {
                        (Some(reply), _) => replies.extend(pending.map(|it| (client, it, reply))),
                        (None, guest) => guest
                            .into_iter()
                            .zip(pending)
                            .for_each(|(guest, it)| guest.waiting = Some(it)),
                    }
                }
                // A new leader tells every holder, until it has heard who wants to know.
                Outcome::Event(Event::Revoked(..))
                    if guest.as_ref().is_none_or(|it| {
                        !it.subscription.as_ref().is_some_and(|it| it.revocations)
                    }) => {}
                Outcome::Event(event) => match event.into_reply() {
                    Ok(reply) => {
                        let pending = guest.and_then(|guest| guest.waiting.take());
                        replies.extend(pending.map(|it| (client, it, reply)));
                    }
                    Err(event) => events.entry(client).or_default().push(event),
                },
            }
        }
        // Events go first, so a reply tells its client that earlier ones have arrived.
        for (client, events) in events {
            self.guests.get(&client).map(|guest| guest.mailbox.send(events));
        }
        for (client, pending, reply) in replies {
            if let (Reply::Reserved { reserved: 1.., .. }, Some(guest)) =
                (&reply, self.guests.get_mut(&client))
                && guest.keys == Keys::None
            {
                guest.keys = Keys::Reserved;
            }
            if let Replier::Reply(to) = pending.replier {
                let _ = to.send(reply);
            }
        }
        if own.is_none() {
            let waiting = self.guests.values_mut().map(|guest| guest.waiting.take());
            let left = done.into_iter().chain(waiting).flatten().chain(self.unhandled.drain(..));
            left.for_each(Pending::dismiss);
            return self.close();
        }
        for pending in done.into_iter().flatten() {
            if let (Replier::View(to), Some(view)) = (pending.replier, &view) {
                let _ = to.send(view.clone());
            }
        }
        gone.iter().for_each(|client| drop(self.guests.remove(client)));
    }

    /// Gives the clients that have disconnected.
    fn note_handled<'a>(&mut self, done: impl Iterator<Item = &'a Pending>) -> Vec<ClientId> {
        let mut gone = Vec::new();
        for pending in done {
            let Ask::Command { client, command, .. } = &pending.ask else { continue };
            let Some(guest) = self.guests.get_mut(client) else { continue };
            match command {
                Command::Subscribe(subscription) => guest.subscription = Some(subscription.clone()),
                Command::ReleaseKeys(0) if guest.keys == Keys::Reserved => guest.keys = Keys::None,
                Command::Disconnect => gone.push(*client),
                _ => {}
            }
        }
        gone
    }
}
