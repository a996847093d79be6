//! Matching ready jobs with idle workers. Afterwards, nobody on a wait list could take a ready job.
//!
//! It runs after every command, so it looks only at what has changed since the last time: jobs that
//! became ready, limits that let go, queues that had nothing to hand out, and listeners that were
//! full. It hands out nothing while jobs are being restored, or while the disk is full.

use super::index::Place;
use super::wait_lists::Taker;
use super::{Engine, Event, Scope};
use crate::queue::job::{ClientId, QueueName, Timestamp};
use crate::queue::store::{Records, Result};

impl<R: Records> Engine<R> {
    pub(super) fn dispatch(&mut self, now: Timestamp) -> Result<()> {
        self.index.review();
        if !self.restoring && !self.has_room_to_deliver() {
            return Ok(());
        }
        let readied = self.index.drain_readied_jobs();
        if self.restoring {
            return Ok(());
        }
        // Takes that name their jobs go first, as no other job will do for them.
        for id in readied {
            for taker in self.clients.wait_lists().waiting_for(id) {
                self.serve(now, taker)?;
            }
        }
        if std::mem::take(&mut self.index.has_unblocked) {
            for client in std::mem::take(&mut self.blocked_by_limits) {
                self.serve(now, Taker::Waiter(client))?;
            }
        }
        let freed = self.clients.enlist_freed();
        for queue in self.index.queues.drain_opened() {
            self.serve_wait_list(now, &queue)?;
        }
        // A freed listener gets no job ahead of those who have waited longer for the same queue.
        for client in freed {
            while let Some((scope, _)) = self.clients.demand(client)
                && let Some((_, queue)) = self.most_urgent(scope)
            {
                self.serve_wait_list(now, &queue.clone())?;
            }
        }
        Ok(())
    }

    fn serve_wait_list(&mut self, now: Timestamp, queue: &QueueName) -> Result<()> {
        while self.index.queues.head(queue).is_some()
            && let Some(taker) = self.clients.wait_lists().next_for(queue)
        {
            assert!(self.serve(now, taker)?, "a worker in a queue's line refused its job");
        }
        Ok(())
    }

    /// Returns whether it had anything for the worker.
    fn serve(&mut self, now: Timestamp, taker: Taker) -> Result<bool> {
        match taker {
            Taker::Listener(client) => self.push(now, client),
            Taker::Waiter(client) => {
                let Some(take) = self.clients.waiting_take(client).cloned() else {
                    return Ok(false);
                };
                let jobs = self.take_ready(now, client, &take)?;
                if jobs.is_empty() {
                    return Ok(false);
                }
                self.clients.stop_waiting(client);
                self.events.push((client, Event::Taken(jobs)));
                Ok(true)
            }
        }
    }

    fn push(&mut self, now: Timestamp, client: ClientId) -> Result<bool> {
        let Some((scope, terms)) = self.clients.demand(client) else { return Ok(false) };
        let Some((place, _)) = self.most_urgent(scope) else { return Ok(false) };
        let job = self.deliver(now, client, place.id, terms)?;
        self.clients.note_pushed(client, &job);
        self.events.push((client, Event::Pushed(Box::new(job))));
        Ok(true)
    }

    fn most_urgent<'a>(&'a self, scope: &'a Scope) -> Option<(Place, &'a QueueName)> {
        match &scope.queues {
            None => self.index.queues.first(),
            Some(queues) => {
                queues.iter().filter_map(|q| Some((self.index.queues.head(q)?, q))).min()
            }
        }
    }
}
