//! The leader's side: runs every node's requests on the engine, and gathers them into rounds.

use super::outcome::Outcome;
use super::round::{Ask, Attendance, News, Parcel, Roster, Round, Shift};
use crate::engine::{Command, Engine, Write};
use crate::job::{ClientId, Timestamp};
use crate::runtime::Signal;
use crate::store::{Reader, Result};

pub struct Reign {
    /// It runs ahead of the log, as the engine does.
    pub roster: Roster,
    outcomes: Vec<(ClientId, Outcome)>,
    signals: Vec<Signal>,
    has_news: bool,
}

/// A job that was due when its node made it is due now, even if that node's clock is ahead.
fn make_due(command: &mut Command, now: Timestamp) {
    let Command::Commit(commit) = command else { return };
    for write in &mut commit.writes {
        if let Write::Insert(job) = write
            && job.run_at <= job.spec.created_at
        {
            job.run_at = job.run_at.min(now);
        }
    }
}

impl Reign {
    pub fn new(roster: Roster) -> Self {
        Self { roster, outcomes: Vec::new(), signals: Vec::new(), has_news: false }
    }

    /// Returns false if it was meant for another reign.
    pub fn take(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        parcel: Parcel,
    ) -> Result<bool> {
        match parcel {
            Parcel::Join { nonce, .. }
                if self.roster.shifts.values().any(|it| it.nonce == nonce) => {}
            Parcel::Join { node, nonce } => {
                self.expel(engine, now, |_, earlier| earlier.node == node)?;
                self.roster.last_shift = self.roster.last_shift.next();
                self.roster
                    .shifts
                    .insert(self.roster.last_shift, Attendance { node, nonce, handled: 0 });
                self.has_news = true;
            }
            Parcel::Asks { reign, .. } if reign != self.roster.reign => return Ok(false),
            Parcel::Asks { shift, first, asks, .. } => {
                for (number, ask) in (first..).zip(asks) {
                    if let Some(sender) = self.roster.shifts.get_mut(&shift)
                        && number == sender.handled + 1
                    {
                        (sender.handled, self.has_news) = (number, true);
                        self.handle(engine, now, (shift, number), ask)?;
                    }
                }
            }
        }
        Ok(true)
    }

    fn handle(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        (shift, number): (Shift, u64),
        ask: Ask,
    ) -> Result<()> {
        match ask {
            Ask::Barrier => {}
            Ask::Signal(signal) => self.signals.push(signal),
            Ask::Leave => self.expel(engine, now, |other, _| other == shift)?,
            Ask::Command { client, mut command, wants_reply } => {
                make_due(&mut command, now);
                let client = shift.client(client);
                let reply = engine.handle(now, client, command)?;
                self.collect_events(engine);
                self.outcomes
                    .extend(wants_reply.then_some((client, Outcome::Reply(number, reply))));
            }
        }
        Ok(())
    }

    pub fn expel(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        is_gone: impl Fn(Shift, &Attendance) -> bool,
    ) -> Result<()> {
        let gone = self.roster.shifts.extract_if(.., |&shift, who| is_gone(shift, who));
        for shift in gone.map(|(shift, _)| shift).collect::<Vec<_>>() {
            self.has_news = true;
            engine.expel(now, |client| Shift::of(client).0 == shift)?;
        }
        Ok(())
    }

    pub fn collect_events(&mut self, engine: &mut Engine<Reader>) {
        let events = engine.drain_events().map(|(client, event)| (client, Outcome::Event(event)));
        self.outcomes.extend(events);
    }

    pub fn has_news(&self, engine: &Engine<Reader>) -> bool {
        self.has_news || !self.outcomes.is_empty() || engine.has_changes()
    }

    /// To be called right after the engine's seal. Gives the round for the log, and its news in full.
    pub fn close_round(&mut self, engine: &mut Engine<Reader>, now: Timestamp) -> (Round, News) {
        self.collect_events(engine);
        (self.roster.rounds, self.has_news) = (self.roster.rounds + 1, false);
        let (outcomes, signals) =
            (std::mem::take(&mut self.outcomes), std::mem::take(&mut self.signals));
        let news = News {
            roster: self.roster.clone(),
            outcomes: outcomes
                .iter()
                .map(|(client, outcome)| (*client, outcome.logged()))
                .collect(),
            signals: signals.clone(),
        };
        let round = Round { now, changes: engine.drain_changes(), news };
        (round, News { roster: self.roster.clone(), outcomes, signals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Start;
    use crate::store;
    use std::time::Duration;

    #[test]
    fn a_request_is_handled_once_in_its_turn_and_only_by_its_reign() {
        let (directory, now) = (tempfile::tempdir().unwrap(), Timestamp(1));
        let opened = store::open(directory.path(), now, store::Options::TOOL).unwrap();
        let store::Opened { reader, epoch, next_id, flow, .. } = opened;
        let keep_completed = Duration::MAX;
        let start = Start { epoch, next_id, now, flow, seed: 1, keep_completed, cache_bytes: 0 };
        let mut engine = Engine::new(reader, start);
        let mut reign = Reign::new(Roster { reign: 7, ..Roster::default() });
        assert!(reign.take(&mut engine, now, Parcel::Join { node: 2, nonce: 9 }).unwrap());

        let shift = reign.roster.last_shift;
        let mut send = |meant_for, first, count| {
            let ask = Ask::Command {
                client: ClientId(1),
                command: Command::Disconnect,
                wants_reply: true,
            };
            let parcel = Parcel::Asks { reign: meant_for, shift, first, asks: vec![ask; count] };
            let is_taken = reign.take(&mut engine, now, parcel).unwrap();
            let outcomes = reign.close_round(&mut engine, now).1.outcomes.into_iter();
            let answered = outcomes.filter_map(|(_, outcome)| match outcome {
                Outcome::Reply(number, _) => Some(number),
                Outcome::Event(_) => None,
            });
            (is_taken, answered.collect::<Vec<_>>())
        };
        assert_eq!(send(6, 1, 2), (false, vec![]));
        assert_eq!(send(7, 1, 2), (true, vec![1, 2]));
        assert_eq!(send(7, 2, 2), (true, vec![3]));
        assert_eq!(send(7, 5, 1), (true, vec![]));
        assert_eq!(send(7, 4, 2), (true, vec![4, 5]));
    }
}
