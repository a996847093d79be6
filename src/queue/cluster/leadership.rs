//! The leader's side: runs every node's requests on the engine, and gathers them into rounds.

use super::output::Output;
use super::round::{
    Forwarded, NodeSession, RequestBatch, Round, RoundOutput, SessionState, SessionTable,
};
use crate::queue::engine::{Command, Engine, Write};
use crate::queue::job::{ClientId, Timestamp};
use crate::queue::runtime::Signal;
use crate::queue::store::{Reader, Result};

pub struct Leadership {
    /// It runs ahead of the log, as the engine does.
    pub table: SessionTable,
    outputs: Vec<(ClientId, Output)>,
    signals: Vec<Signal>,
    has_output: bool,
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

impl Leadership {
    pub fn new(table: SessionTable) -> Self {
        Self { table, outputs: Vec::new(), signals: Vec::new(), has_output: false }
    }

    /// Returns false if it was meant for another leadership.
    pub fn receive(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        batch: RequestBatch,
    ) -> Result<bool> {
        match batch {
            RequestBatch::Join { nonce, .. }
                if self.table.sessions.values().any(|it| it.nonce == nonce) => {}
            RequestBatch::Join { node, nonce } => {
                self.end_sessions(engine, now, |_, earlier| earlier.node == node)?;
                self.table.last_session = self.table.last_session.next();
                self.table
                    .sessions
                    .insert(self.table.last_session, SessionState { node, nonce, handled: 0 });
                self.has_output = true;
            }
            RequestBatch::Requests { leadership, .. } if leadership != self.table.leadership => {
                return Ok(false);
            }
            RequestBatch::Requests { session, first, requests, .. } => {
                for (number, request) in (first..).zip(requests) {
                    if let Some(sender) = self.table.sessions.get_mut(&session)
                        && number == sender.handled + 1
                    {
                        (sender.handled, self.has_output) = (number, true);
                        self.handle(engine, now, (session, number), request)?;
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
        (session, number): (NodeSession, u64),
        request: Forwarded,
    ) -> Result<()> {
        match request {
            Forwarded::Barrier => {}
            Forwarded::Signal(signal) => self.signals.push(signal),
            Forwarded::Leave => self.end_sessions(engine, now, |other, _| other == session)?,
            Forwarded::Command { client, mut command, wants_reply } => {
                make_due(&mut command, now);
                let client = session.client(client);
                let reply = engine.handle(now, client, command)?;
                self.collect_events(engine);
                self.outputs.extend(wants_reply.then_some((client, Output::Reply(number, reply))));
            }
        }
        Ok(())
    }

    pub fn end_sessions(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
        is_gone: impl Fn(NodeSession, &SessionState) -> bool,
    ) -> Result<()> {
        let gone = self.table.sessions.extract_if(.., |&session, who| is_gone(session, who));
        for session in gone.map(|(session, _)| session).collect::<Vec<_>>() {
            self.has_output = true;
            engine.disconnect_all(now, |client| NodeSession::of(client).0 == session)?;
        }
        Ok(())
    }

    pub fn collect_events(&mut self, engine: &mut Engine<Reader>) {
        let events = engine.drain_events().map(|(client, event)| (client, Output::Event(event)));
        self.outputs.extend(events);
    }

    pub fn has_output(&self, engine: &Engine<Reader>) -> bool {
        self.has_output || !self.outputs.is_empty() || engine.has_changes()
    }

    /// To be called right after the engine's seal. Gives the round for the log, and its output in full.
    pub fn close_round(
        &mut self,
        engine: &mut Engine<Reader>,
        now: Timestamp,
    ) -> (Round, RoundOutput) {
        self.collect_events(engine);
        (self.table.rounds, self.has_output) = (self.table.rounds + 1, false);
        let (outputs, signals) =
            (std::mem::take(&mut self.outputs), std::mem::take(&mut self.signals));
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
    fn a_request_is_handled_once_in_its_turn_and_only_by_its_reign() {
        let (directory, now) = (tempfile::tempdir().unwrap(), Timestamp(1));
        let opened = store::open(directory.path(), now, store::Options::TOOL).unwrap();
        let store::Opened { reader, epoch, next_id, flow, .. } = opened;
        let keep_completed = Duration::MAX;
        let start = Start { epoch, next_id, now, flow, seed: 1, keep_completed, cache_bytes: 0 };
        let mut engine = Engine::new(reader, start);
        let mut leadership =
            Leadership::new(SessionTable { leadership: 7, ..SessionTable::default() });
        assert!(
            leadership.receive(&mut engine, now, RequestBatch::Join { node: 2, nonce: 9 }).unwrap()
        );

        let session = leadership.table.last_session;
        let mut send = |meant_for, first, count| {
            let request = Forwarded::Command {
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
