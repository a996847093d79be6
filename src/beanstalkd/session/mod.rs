//! One connection: its requests take effect in order, and are answered in order.
//!
//! A `put`, and a command that settles one of the client's own reservations, do not wait for their
//! commit. So a client that sends many at once has them in one commit, under one sync. Like commands
//! that follow each other even go to the queue as one call.

mod edit;
mod find;
mod put;
mod reservations;
mod reserve;
mod settle;
mod stats;
mod tubes;

use super::Service;
use super::roster::Member;
use super::wire::reply::{self, Word};
use super::wire::{Command, Link, Request};
use crate::queue::job::QueueName;
use crate::queue::{BufferShare, Client, Push, Result, Revocation, Settlement};
use bytes::BytesMut;
use reservations::Reservations;
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Session {
    client: Client,
    link: Link,
    service: Arc<Service>,
    member: Member,
    /// Covers the names of the watched tubes.
    watch_share: BufferShare,
    /// The tubes that `workers` shows it with. It is not listed until it first reserves.
    announced: BTreeSet<QueueName>,
    reservations: Reservations,
}

impl Session {
    pub fn new(client: Client, link: Link, service: Arc<Service>) -> Self {
        Self {
            member: Member::new(service.clone()),
            watch_share: client.buffer_share(),
            announced: BTreeSet::new(),
            reservations: Reservations::default(),
            client,
            link,
            service,
        }
    }

    pub async fn run(mut self) {
        while !self.link.must_close {
            self.note_revocations();
            let request = if self.link.outbox.is_full() { None } else { self.next_request() };
            match request {
                Some(Command::Quit) => break,
                Some(command) => {
                    if let Err(cause) = self.carry_out(command).await {
                        let Ok(word) = reply::refusal(cause) else { break };
                        self.say(word);
                    }
                }
                None if self.link.has_input_ended && !self.link.outbox.is_full() => break,
                None => self.link.advance().await,
            }
        }
        self.link.finish().await;
        self.end_reservations();
        // A client that sees the connection close must find its jobs ready, and itself uncounted.
        let Self { client, member, link, .. } = self;
        drop((client, member));
        link.close();
    }

    fn next_request(&mut self) -> Option<Command> {
        self.link.decode();
        self.next_if(|_| true)
    }

    /// Takes the next command that has arrived, if it is one of these.
    fn next_if(&mut self, is_wanted: impl FnOnce(&Command) -> bool) -> Option<Command> {
        let Request { command, counter } =
            self.link.requests.pop_front_if(|request| is_wanted(&request.command))?;
        if let Some(counter) = counter {
            self.service.roster.lock().commands[counter.0] += 1;
        }
        Some(command)
    }

    /// A command that fails has sent no reply.
    async fn carry_out(&mut self, command: Command) -> Result<()> {
        match command {
            Command::BeginPut { is_accepted: true } => self.member.become_producer(),
            Command::BeginPut { .. } | Command::Quit => {}
            Command::Put(put, body) => self.put(put, &body),
            Command::Reserve(timeout) => self.reserve(timeout).await?,
            Command::Delete(id) if self.reservations.has(id) => self.ack(id).await?,
            Command::Release { id, priority, delay_seconds } => {
                let how = Settlement::GiveBack { priority, delay_seconds };
                self.settle(id, how, reply::RELEASED).await?;
            }
            Command::Bury { id, priority } => {
                self.settle(id, Settlement::SetAside { priority }, reply::BURIED).await?;
            }
            Command::Touch(id) => {
                self.settle(id, Settlement::Touch { checkpoint: None }, reply::TOUCHED).await?;
            }
            Command::Ignore(tube) => self.ignore(&tube),
            Command::ListTubeUsed => self.say_used(),
            Command::ListTubesWatched => self.list_watched(),
            Command::Refused(word) => self.say(word),
            // Boxed, so that each connection does not carry the state of the rarer ones.
            command => Box::pin(self.carry_out_in_turn(command)).await?,
        }
        Ok(())
    }

    /// For a command that has to see the outcome of all before it.
    async fn carry_out_in_turn(&mut self, command: Command) -> Result<()> {
        self.link.fill_gaps().await;
        self.client.start_request(None)?;
        match command {
            Command::Use(tube) => self.use_tube(&tube).await,
            Command::Watch(tube) => self.watch(&tube).await,
            Command::ReserveJob(id) => self.reserve_job(id).await,
            Command::Delete(id) => self.delete(id).await,
            Command::Peek(id) => self.peek(id).await,
            Command::PeekFirst(state) => self.peek_first(state).await,
            Command::Kick(bound) => self.kick(bound).await,
            Command::KickJob(id) => self.kick_job(id).await,
            Command::StatsJob(id) => self.job_stats(id).await,
            Command::StatsTube(tube) => self.tube_stats(&tube).await,
            Command::Stats => self.server_stats().await,
            Command::ListTubes => self.list_tubes().await,
            Command::PauseTube { tube, seconds } => self.pause_tube(&tube, seconds).await,
            _ => Err(crate::queue::Error::Internal("a quick command has waited for its turn")),
        }
    }

    fn out(&mut self) -> &mut BytesMut {
        self.link.outbox.tail()
    }

    fn say(&mut self, word: Word) {
        self.out().extend_from_slice(word);
    }

    /// Forgets the reservations that have run out, or that an edit has ended.
    fn note_revocations(&mut self) {
        self.link.mailbox.collect();
        while let Some(push) = self.link.mailbox.pop() {
            if let Push::Revoked(receipt, why) = push {
                let has_timed_out = why == Revocation::TimedOut;
                self.reservations.revoke(receipt, has_timed_out);
                self.service.roster.lock().timeouts += u64::from(has_timed_out);
            }
        }
    }

    /// The queue would take them back all together, and give a waiting worker the most urgent.
    /// beanstalkd gives it the one that was reserved first.
    fn end_reservations(&mut self) {
        let waiting = self.service.roster.lock().waiting;
        for receipt in self.reservations.earliest(waiting as usize) {
            self.client.end_loan(receipt);
        }
    }
}
