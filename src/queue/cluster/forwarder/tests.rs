//! Plays the log to a forwarder, for each row of its table.

use super::*;
use crate::queue::cluster::round::SessionState;
use crate::queue::engine::{Commit, Reservation, Write};
use crate::queue::job::JobId;
use oneshot::error::TryRecvError;

const CLIENT: ClientId = ClientId(1);
const SESSION: NodeSession = NodeSession(5);

/// A forwarder that has joined, with one client, and the log as it last saw it.
struct Node {
    forwarder: Forwarder,
    table: SessionTable,
}

impl Node {
    fn new() -> Self {
        let mut forwarder = Forwarder::new(2, watch::Sender::default());
        let mut table = SessionTable { leadership: 1, ..SessionTable::default() };
        assert!(matches!(forwarder.next_batch(&table), Some(RequestBatch::Join { node: 2, .. })));
        table
            .sessions
            .insert(SESSION, SessionState { node: 2, nonce: forwarder.nonce, handled: 0 });
        forwarder.receive(&table, Vec::new(), None);
        forwarder.attach(CLIENT, mpsc::unbounded_channel().0);
        Self { forwarder, table }
    }

    fn ask(&mut self, command: Command) -> oneshot::Receiver<Reply> {
        let (to, reply) = oneshot::channel();
        self.forwarder.command(DatabaseId::DEFAULT, CLIENT, command, Some(to));
        reply
    }

    /// What it sends next, as each request's number and the name of its command.
    fn sent(&mut self) -> Vec<String> {
        let Some(RequestBatch::Requests { first, requests, leadership, .. }) =
            self.forwarder.next_batch(&self.table)
        else {
            return Vec::new();
        };
        assert_eq!(leadership, self.table.leadership);
        let named = |(number, request): (u64, Forwarded)| {
            let Forwarded::Command { command, .. } = request else { panic!("not a command") };
            let shown = format!("{command:?}");
            format!("{number} {}", shown.split(['(', ' ']).next().unwrap())
        };
        (first..).zip(requests).map(named).collect()
    }

    /// Commits a round after which `handled` requests are handled. `None` ends the node's session.
    fn commit(&mut self, handled: Option<u64>, outputs: Vec<Output>) {
        match handled {
            Some(handled) => self.table.sessions.get_mut(&SESSION).unwrap().handled = handled,
            None => self.table.sessions.clear(),
        }
        let outputs = outputs.into_iter().map(|output| (SESSION.client(CLIENT), output));
        self.forwarder.receive(&self.table, outputs.collect(), None);
    }

    fn change_leader(&mut self) {
        self.table.leadership += 1;
    }
}

fn first_id(id: u64) -> Reply {
    Reply::FirstId(JobId(id))
}

#[test]
fn a_new_leader_gets_only_what_the_log_does_not_show_as_handled() {
    let mut node = Node::new();
    let (mut first, mut second) = (node.ask(Command::ReserveIds(1)), node.ask(Command::Holdings));
    assert_eq!(node.sent(), ["1 ReserveIds", "2 Holdings"]);
    node.commit(Some(1), vec![Output::Reply(1, Some(first_id(7)))]);
    assert_eq!(first.try_recv(), Ok(first_id(7)));
    assert_eq!(node.sent(), [""; 0]);

    node.change_leader();
    assert_eq!(node.sent(), ["2 Holdings"]);
    assert_eq!(second.try_recv(), Err(TryRecvError::Empty));
    node.commit(Some(2), vec![Output::Reply(2, Some(Reply::Done))]);
    assert_eq!(second.try_recv(), Ok(Reply::Done));
    node.change_leader();
    assert_eq!(node.sent(), [""; 0]);
}

#[test]
fn a_new_leader_is_first_told_of_subscriptions_and_waits() {
    let mut node = Node::new();
    node.ask(Command::Subscribe(Subscription::default()));
    let mut result = node.ask(Command::AwaitResult { id: JobId(1), wait: true });
    node.sent();
    node.commit(Some(2), vec![Output::Reply(1, Some(Reply::Done)), Output::Reply(2, None)]);
    node.ask(Command::Holdings);
    assert_eq!(node.sent(), ["3 Holdings"]);

    node.change_leader();
    assert_eq!(node.sent(), ["3 Subscribe", "4 AwaitResult", "5 Holdings"]);
    node.commit(Some(5), vec![Output::Reply(4, None), Output::Reply(5, Some(Reply::Done))]);
    assert_eq!(result.try_recv(), Err(TryRecvError::Empty));
    node.commit(Some(5), vec![Output::Event(Event::Answered(Reply::Rows(Vec::new())))]);
    assert_eq!(result.try_recv(), Ok(Reply::Rows(Vec::new())));

    node.change_leader();
    assert_eq!(node.sent(), ["6 Subscribe"], "a wait that has ended is not begun again");
}

#[test]
fn a_transaction_whose_keys_went_with_the_leader_fails() {
    let mut node = Node::new();
    let delete =
        || Command::Commit(Commit { writes: vec![Write::Delete(JobId(1))], ..Commit::default() });
    node.ask(Command::ReserveKeys(Reservation {
        jobs: Vec::new(),
        keys: Vec::new(),
        skips_held: false,
    }));
    node.sent();
    let reserved = Reply::Reserved { holders: Vec::new(), reserved: 1 };
    node.commit(Some(1), vec![Output::Reply(1, Some(reserved))]);
    let mut commit = node.ask(delete());
    assert_eq!(node.sent(), ["2 Commit"]);

    node.change_leader();
    assert_eq!(node.sent(), [""; 0]);
    assert_eq!(commit.try_recv(), Ok(Reply::Conflict(Conflict::KeyTaken)));
    node.ask(Command::ReleaseKeys(0));
    node.ask(delete());
    assert_eq!(node.sent(), ["2 ReleaseKeys", "3 Commit"]);
}

#[test]
fn the_end_of_a_node_session_answers_dismisses_or_leaves_unknown() {
    let mut node = Node::new();
    let [mut handled, mut take, mut unhandled] = [(); 3].map(|()| node.ask(Command::Holdings));
    node.sent();
    let mut unsent = node.ask(Command::Holdings);
    let taken = Reply::Taken(Vec::new());
    node.commit(None, vec![Output::Reply(1, Some(first_id(7))), Output::Reply(2, Some(taken))]);
    assert_eq!(handled.try_recv(), Ok(first_id(7)));
    assert_eq!(take.try_recv(), Err(TryRecvError::Closed));
    assert_eq!(unhandled.try_recv(), Ok(Reply::Dismissed));
    assert_eq!(unsent.try_recv(), Ok(Reply::Dismissed));
    assert_eq!(node.ask(Command::Holdings).try_recv(), Ok(Reply::Dismissed));
}

#[test]
fn a_node_that_will_not_see_the_log_promises_nothing() {
    let mut node = Node::new();
    let mut under_way = node.ask(Command::Holdings);
    node.sent();
    node.forwarder.close();
    assert_eq!(under_way.try_recv(), Err(TryRecvError::Closed));
}
