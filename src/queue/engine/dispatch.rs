//! Matching ready jobs with idle workers. Afterwards, nobody on a wait list could take a ready job.
//!
//! It runs after every command, so it looks only at what has changed since the last time: jobs that
//! became ready, limits that let go, queues that had nothing to hand out, and listeners that were
//! full. It hands out nothing while jobs are being restored, or while the disk is full.

use super::index::{Place, Suspects};
use super::wait_lists::Taker;
use super::{Engine, Event, Scope};
use crate::queue::job::{ClientId, Holder, QueueName, Timestamp};
use crate::queue::store::{Result, Store};

impl<R: Store> Engine<R> {
    pub(super) fn dispatch(&mut self, now: Timestamp) -> Result<()> {
        self.db.index.review();
        self.keep_expired_from_workers(now)?;
        self.advance_flows(now)?;
        if !self.restoring && !self.has_room_to_deliver() {
            return Ok(());
        }
        let readied = self.db.index.drain_readied_jobs();
        if self.restoring {
            return Ok(());
        }
        // Takes that name their jobs go first, as no other job will do for them.
        for id in readied {
            for taker in self.db.clients.wait_lists().waiting_for(id) {
                self.serve(now, taker)?;
            }
        }
        if std::mem::take(&mut self.db.index.has_unblocked) {
            for client in std::mem::take(&mut self.db.blocked_by_limits) {
                self.serve(now, Taker::Waiter(client))?;
            }
        }
        let mut freed = self.db.clients.enlist_freed();
        for queue in self.db.index.queues.drain_opened() {
            self.serve_wait_list(now, &queue)?;
        }
        for holder in std::mem::take(&mut self.db.index.loads.cleared) {
            if holder.boot == self.epoch {
                self.serve(now, Taker::Waiter(holder.client))?;
                freed.push_back(holder.client);
            }
        }
        // A freed listener gets no job ahead of those who have waited longer for the same queue.
        for client in freed {
            while let Some((scope, _)) = self.db.clients.demand(client)
                && let Some((_, queue)) = self.most_urgent(client, scope)
            {
                self.serve_wait_list(now, &queue.clone())?;
            }
        }
        Ok(())
    }

    fn serve_wait_list(&mut self, now: Timestamp, queue: &QueueName) -> Result<()> {
        while let Some(taker) = self.next_taker(queue) {
            assert!(self.serve(now, taker)?, "a worker in a queue's line refused its job");
        }
        Ok(())
    }

    /// Who has waited longest, of those that the queue has a job for.
    fn next_taker(&self, queue: &QueueName) -> Option<Taker> {
        let wait_lists = self.db.clients.wait_lists();
        if self.db.index.queues.head(queue, Suspects::Barred).is_some() {
            return wait_lists.next_for(queue, |_| true);
        }
        self.db.index.queues.head(queue, Suspects::Allowed)?;
        wait_lists.next_for(queue, |client| self.suspects_for(client) == Suspects::Allowed)
    }

    pub(super) fn suspects_for(&self, client: ClientId) -> Suspects {
        self.db.index.loads.suspects_for(Holder { boot: self.epoch, client })
    }

    /// Returns whether it had anything for the worker.
    fn serve(&mut self, now: Timestamp, taker: Taker) -> Result<bool> {
        match taker {
            Taker::Listener(client) => self.push(now, client),
            Taker::Waiter(client) => {
                let Some(take) = self.db.clients.waiting_take(client).cloned() else {
                    return Ok(false);
                };
                let jobs = self.take_ready(now, client, &take)?;
                if jobs.is_empty() {
                    return Ok(false);
                }
                self.db.clients.stop_waiting(client);
                self.events.push((client, Event::Taken(jobs)));
                Ok(true)
            }
        }
    }

    fn push(&mut self, now: Timestamp, client: ClientId) -> Result<bool> {
        let Some((scope, terms)) = self.db.clients.demand(client) else { return Ok(false) };
        let Some((place, _)) = self.most_urgent(client, scope) else { return Ok(false) };
        let job = self.deliver(now, client, place.id, terms)?;
        self.db.clients.note_pushed(client, &job);
        self.events.push((client, Event::Pushed(Box::new(job))));
        Ok(true)
    }

    fn most_urgent<'a>(
        &'a self,
        client: ClientId,
        scope: &'a Scope,
    ) -> Option<(Place, &'a QueueName)> {
        let (ready, suspects) = (&self.db.index.queues, self.suspects_for(client));
        match &scope.queues {
            None => ready.first(suspects),
            Some(queues) => queues.iter().filter_map(|q| Some((ready.head(q, suspects)?, q))).min(),
        }
    }
}
