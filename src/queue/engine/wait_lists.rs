//! Idle workers, first come first served.
//!
//! There is a *wait list* for each queue and each job that a worker has named, and one for those
//! who take from any queue. A worker joins all of its lists with the same *turn*, a number that
//! only rises, so the fronts of two lists can be compared.

use super::Scope;
use crate::queue::job::{ClientId, JobId, QueueName};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::Hash;

/// An entry in a wait list. A client can have two: one for pushes, and one for a waiting take.
#[derive(Clone, Copy, Debug)]
pub enum Taker {
    Listener(ClientId),
    Waiter(ClientId),
}

impl Taker {
    fn client(self) -> ClientId {
        let (Self::Listener(client) | Self::Waiter(client)) = self;
        client
    }
}

/// When a worker joined its wait lists. Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn(u64);

type WaitList = BTreeMap<Turn, Taker>;

/// All the wait lists. That of a queue or a job exists only while someone is on it.
#[derive(Default)]
pub struct WaitLists {
    any_queue: WaitList,
    by_queue: FxHashMap<QueueName, WaitList>,
    by_job: FxHashMap<JobId, WaitList>,
    turns: u64,
}

impl WaitLists {
    pub fn join(&mut self, taker: Taker, scope: &Scope) -> Turn {
        self.turns += 1;
        let turn = Turn(self.turns);
        match scope {
            Scope { ids: Some(ids), .. } => join_each(&mut self.by_job, ids, turn, taker),
            Scope { queues: Some(queues), .. } => {
                join_each(&mut self.by_queue, queues, turn, taker)
            }
            Scope { .. } => {
                self.any_queue.insert(turn, taker);
            }
        }
        turn
    }

    /// `scope` must be the one that it joined with.
    pub fn leave(&mut self, turn: Turn, scope: &Scope) {
        match scope {
            Scope { ids: Some(ids), .. } => leave_each(&mut self.by_job, ids, turn),
            Scope { queues: Some(queues), .. } => leave_each(&mut self.by_queue, queues, turn),
            Scope { .. } => {
                self.any_queue.remove(&turn);
            }
        }
    }

    /// Who has waited longest among those who would take any job of `queue`, and may.
    pub fn next_for(&self, queue: &QueueName, may: impl Fn(ClientId) -> bool) -> Option<Taker> {
        let wait_lists = self.by_queue.get(queue).into_iter().chain([&self.any_queue]);
        let firsts = wait_lists.filter_map(|list| list.iter().find(|(_, it)| may(it.client())));
        firsts.min_by_key(|(turn, _)| **turn).map(|(_, taker)| *taker)
    }

    /// Those who named this job.
    pub fn waiting_for(&self, id: JobId) -> Vec<Taker> {
        self.by_job
            .get(&id)
            .map_or_else(Vec::new, |wait_list| wait_list.values().copied().collect())
    }
}

fn join_each<'a, K: Clone + Eq + Hash + 'a>(
    wait_lists: &mut FxHashMap<K, WaitList>,
    keys: impl IntoIterator<Item = &'a K>,
    turn: Turn,
    taker: Taker,
) {
    for key in keys {
        // Looking first spares cloning the key of a list that exists.
        match wait_lists.get_mut(key) {
            Some(wait_list) => wait_list.insert(turn, taker),
            None => wait_lists.entry(key.clone()).or_default().insert(turn, taker),
        };
    }
}

fn leave_each<'a, K: Eq + Hash + 'a>(
    wait_lists: &mut FxHashMap<K, WaitList>,
    keys: impl IntoIterator<Item = &'a K>,
    turn: Turn,
) {
    for key in keys {
        if let Some(wait_list) = wait_lists.get_mut(key)
            && wait_list.remove(&turn).is_some()
            && wait_list.is_empty()
        {
            wait_lists.remove(key);
        }
    }
}
