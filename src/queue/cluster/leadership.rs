//! The leader's side: runs every node's requests on the engine, and gathers them into rounds.
//!
//! It handles a request only if it is meant for this leadership, and has the next number of its node
//! session. The new count goes in the same round as the request's changes and its reply, so a crash
//! keeps or loses all three together. `forwarder` has the other half of exactly-once replies.

use super::output::Output;
use super::round::{
    Forwarded, NodeId, NodeSession, RequestBatch, Round, RoundOutput, SessionState, SessionTable,
};
use crate::queue::engine::{Command, Commit, Engine, Piece, Write};
use crate::queue::job::{ClientId, Timestamp};
use crate::queue::runtime::Signal;
use crate::queue::store::{Reader, Result};

/// What a leader has beside its engine: the session table, and the round that is gathering.
pub struct Leadership {
    /// It runs ahead of the log, as the engine does.
    pub table: SessionTable,
    outputs: Vec<(ClientId, Output)>,
    signals: Vec<Signal>,
    /// Whether a node session has begun, ended or had a request handled since the last round.
    is_table_changed: bool,
}

/// A job that was due when its node made it is due now, even if that node's clock is ahead.
fn make_due(command: &mut Command, now: Timestamp) {
    let (Command::Commit(Commit { writes, .. }) | Command::Stage(Piece { writes, .. })) = command
    else {
        return;
    };
    for write in writes {
        if let Write::Insert(job) = write
            && job.run_at <= job.spec.created_at
        {
            job.run_at = job.run_at.min(now);
        }
    }
}

impl Leadership {
    pub fn new(table: SessionTable) -> Self {
        Self { table, outputs: Vec::new(), signals: Vec::new(), is_table_changed: false }
    }

    /// Returns false if it was meant for another leadership.
    pub fn receive(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        batch: RequestBatch,
    ) -> Result<bool> {
        match batch {
            RequestBatch::Join { node, nonce } => self.join(engine, now, node, nonce)?,
            RequestBatch::Requests { leadership, .. } if leadership != self.table.leadership => {
                return Ok(false);
            }
            RequestBatch::Requests { session, first, requests, .. } => {
                for (number, request) in (first..).zip(requests) {
                    if let Some(sender) = self.table.sessions.get_mut(&session)
                        && number == sender.handled + 1
                    {
                        sender.handled = number;
                        self.is_table_changed = true;
                        self.handle(engine, now, session, number, request)?;
                    }
                }
            }
        }
        Ok(true)
    }

    /// Begins a node session in place of any that the node had. A repeated join changes nothing.
    fn join(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        node: NodeId,
        nonce: u64,
    ) -> Result<()> {
        if self.table.sessions.values().any(|it| it.nonce == nonce) {
            return Ok(());
        }
        self.end_sessions(engine, now, |_, earlier| earlier.node == node)?;
        let session = self.table.last_session.next();
        self.table.last_session = session;
        self.table.sessions.insert(session, SessionState { node, nonce, handled: 0 });
        self.is_table_changed = true;
        Ok(())
    }

    fn handle(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        session: NodeSession,
        number: u64,
        request: Forwarded,
    ) -> Result<()> {
        match request {
            Forwarded::Barrier => {}
            Forwarded::Signal(signal) => self.signals.push(signal),
            Forwarded::Leave => self.end_sessions(engine, now, |other, _| other == session)?,
            Forwarded::Command { database, client, mut command, wants_reply } => {
                make_due(&mut command, now);
                let client = session.client(client);
                let reply = engine.handle(now, database, client, command)?;
                self.collect_events(engine);
                if wants_reply {
                    self.outputs.push((client, Output::Reply(number, reply)));
                }
            }
        }
        Ok(())
    }

    /// Ends the chosen node sessions, and disconnects their clients.
    pub fn end_sessions(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        is_gone: impl Fn(NodeSession, &SessionState) -> bool,
    ) -> Result<()> {
        let gone = self.table.sessions.extract_if(.., |&session, who| is_gone(session, who));
        for session in gone.map(|(session, _)| session).collect::<Vec<_>>() {
            self.is_table_changed = true;
            engine.disconnect_all(now, |client| NodeSession::of(client).0 == session)?;
        }
        Ok(())
    }

    pub fn collect_events(&mut self, engine: &mut Engine<Reader>) {
        let events = engine.drain_events().map(|(client, event)| (client, Output::Event(event)));
        self.outputs.extend(events);
    }

    /// Whether there is anything to make a round of.
    pub fn has_output(&self, engine: &Engine<Reader>) -> bool {
        self.is_table_changed || !self.outputs.is_empty() || engine.has_changes()
    }

    /// To be called right after the engine's seal. Gives the round for the log, and its output in full.
    pub fn close_round(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
    ) -> (Round, RoundOutput) {
        self.collect_events(engine);
        self.table.rounds += 1;
        self.is_table_changed = false;
        let outputs = std::mem::take(&mut self.outputs);
        let signals = std::mem::take(&mut self.signals);
        let output = RoundOutput {
            table: self.table.clone(),
            outputs: outputs.iter().map(|(client, output)| (*client, output.logged())).collect(),
            signals: signals.clone(),
        };
        let round = Round { now, changes: engine.drain_changes(), output };
        (round, RoundOutput { table: self.table.clone(), outputs, signals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::engine::Start;
    use crate::queue::store;
    use std::time::Duration;

    #[test]
    fn a_request_is_handled_once_in_its_turn_and_only_by_its_leadership() {
        let (directory, now) = (tempfile::tempdir().unwrap(), Timestamp(1));
        let opened = store::open(directory.path(), now, store::Options::TOOL).unwrap();
        let store::Opened { reader, epoch, next_id, residents, .. } = opened;
        let keep_completed = Duration::MAX;
        let start =
            Start { epoch, next_id, now, residents, seed: 1, keep_completed, cache_bytes: 0 };
        let mut engine = Engine::new(reader, start);
        let mut leadership =
            Leadership::new(SessionTable { leadership: 7, ..SessionTable::default() });
        assert!(
            leadership.receive(&mut engine, now, RequestBatch::Join { node: 2, nonce: 9 }).unwrap()
        );

        let session = leadership.table.last_session;
        let mut send = |meant_for, first, count| {
            let request = Forwarded::Command {
                database: Default::default(),
                client: ClientId(1),
                command: Command::Disconnect,
                wants_reply: true,
            };
            let batch = RequestBatch::Requests {
                leadership: meant_for,
                session,
                first,
                requests: vec![request; count],
            };
            let is_taken = leadership.receive(&mut engine, now, batch).unwrap();
            let outputs = leadership.close_round(&mut engine, now).1.outputs.into_iter();
            let answered = outputs.filter_map(|(_, output)| match output {
                Output::Reply(number, _) => Some(number),
                Output::Event(_) => None,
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
