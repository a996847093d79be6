//! `reserve`, `reserve-with-timeout` and `reserve-job`.

use super::Session;
use crate::beanstalkd::wire::{Command, reply};
use crate::beanstalkd::{NAME, body};
use crate::queue::job::JobId;
use crate::queue::{self, Error, Result, Subscription, Taken};
use std::time::Duration;
use tokio::time::Instant;

fn is_reserve(command: &Command) -> bool {
    matches!(command, Command::Reserve(_))
}

fn is_poll(command: &Command) -> bool {
    *command == Command::Reserve(Some(Duration::ZERO))
}

impl Session {
    /// Also serves the reserves that follow, as far as jobs are ready for them.
    pub(super) async fn reserve(&mut self, timeout: Option<Duration>) -> Result<()> {
        self.member.become_worker();
        self.announce().await?;
        let limit = 1 + self.link.requests.iter().take_while(|it| is_reserve(&it.command)).count();
        let until = queue::deadline_after(timeout);
        while !self.link.is_broken {
            let now = Instant::now();
            let own_wait = until.map(|until| until.saturating_duration_since(now));
            let waits = own_wait.into_iter().chain(self.reservations.until_warning(now));
            let wait = waits.min().unwrap_or(Duration::MAX);
            let wait = if self.link.is_half_closed { Duration::ZERO } else { wait };
            let taken = match self.borrow(limit, wait).await {
                Err(Error::Cancelled) => break,
                taken => taken?,
            };
            if !taken.jobs.is_empty() {
                for _ in 1..taken.jobs.len() {
                    self.next_if(is_reserve);
                }
                self.hand_over(taken);
                return Ok(());
            }
            self.note_revocations();
            self.check_warnings().await?;
            // Otherwise the warning that it was woken for is no longer due.
            let has_waited = until.is_some_and(|until| until <= Instant::now());
            if has_waited || self.link.is_half_closed || self.is_deadline_soon() {
                break;
            }
        }
        let word = if self.is_deadline_soon() { reply::DEADLINE_SOON } else { reply::TIMED_OUT };
        self.say(word);
        // They had arrived by the time that no job was found.
        for _ in 1..limit {
            if self.next_if(is_poll).is_some() {
                self.say(word);
            }
        }
        Ok(())
    }

    fn is_deadline_soon(&self) -> bool {
        self.reservations.until_warning(Instant::now()) == Some(Duration::ZERO)
    }

    /// A worker that is warned in vain would ask again and again.
    async fn check_warnings(&mut self) -> Result<()> {
        while let Some(id) = self.reservations.soonest().filter(|_| self.is_deadline_soon())
            && let Some(row) = Box::pin(self.find(id, &[])).await?
            && self.reservations.follow_edit(&row.job, Instant::now())
        {}
        Ok(())
    }

    async fn borrow(&mut self, limit: usize, wait: Duration) -> Result<Taken> {
        self.client.start_request(None)?;
        if wait.is_zero() || limit > 1 {
            let take = self.client.borrow(self.member.watched().clone(), limit, Duration::ZERO);
            let taken = self.link.during(take).await?;
            if wait.is_zero() || !taken.jobs.is_empty() {
                return Ok(taken);
            }
        }
        // It waits for only one, so that others who wait get theirs before its second.
        let take = self.client.borrow(self.member.watched().clone(), 1, wait);
        self.member.set_waiting(true);
        let taken = self.link.during_wait(take).await;
        self.member.set_waiting(false);
        taken
    }

    pub(super) async fn reserve_job(&mut self, id: JobId) -> Result<()> {
        if self.find(id, &[]).await?.is_some() {
            self.announce().await?;
            let taken = self.link.during(self.client.borrow_job(id)).await?;
            if !taken.jobs.is_empty() {
                self.member.become_worker();
                self.hand_over(taken);
                return Ok(());
            }
        }
        self.say(reply::NOT_FOUND);
        Ok(())
    }

    fn hand_over(&mut self, Taken { jobs, mut unsent, .. }: Taken) {
        let now = Instant::now();
        for job in jobs {
            self.reservations.add(&job, now);
            reply::job(self.out(), "RESERVED", job.id, &body::of(&job.spec));
            unsent.note_sent();
        }
    }

    /// Lists the client as a worker of its tubes, and has it told when a reservation ends.
    async fn announce(&mut self) -> Result<()> {
        let watched = self.member.watched();
        if self.announced == *watched {
            return Ok(());
        }
        let subscription = Subscription {
            revocations: true,
            name: NAME.into(),
            worker: format!("{NAME} {}", self.client.identity().number).into(),
            topics: watched.iter().map(|tube| format!("jobs:{}", tube.as_str())).collect(),
            ..Subscription::default()
        };
        self.link.during(self.client.subscribe(subscription)).await?;
        self.announced = watched.clone();
        Ok(())
    }
}
