//! `stats`, `stats-tube` and `stats-job`, with beanstalkd's keys in beanstalkd's order.
//!
//! The counts of jobs are the database's. Those of commands and of connections are this node's.

use super::Session;
use super::find::state_of;
use crate::beanstalkd::wire::reply::{self, Yaml};
use crate::beanstalkd::wire::{Counter, State, is_tube_name};
use crate::queue::job::{Job, JobId, QueueName, Status};
use crate::queue::{self, Extras, QueueCounts, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeVal;
use nix::sys::utsname::{UtsName, uname};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::Duration;

/// Clients look at this to learn which commands they may use.
const VERSION: &str = "\"1.12\"";
/// What stands for a time that has no end, as a job or a pause from SQL may have.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

/// How many jobs are in each state.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    ready: u64,
    reserved: u64,
    pub delayed: u64,
    pub buried: u64,
}

impl Counts {
    fn of(queue: &QueueCounts) -> Self {
        let of = |status| queue.of(status).cast_unsigned();
        Self {
            ready: of(Status::Ready),
            reserved: of(Status::InFlight),
            delayed: of(Status::Scheduled) + of(Status::Retrying) + of(Status::Pending),
            buried: of(Status::Dead),
        }
    }
}

fn seconds(time: TimeVal) -> String {
    format!("{}.{:06}", time.tv_sec(), time.tv_usec())
}

impl Session {
    /// For this tube or for each, if it has jobs.
    pub(super) async fn counts(
        &mut self,
        tube: Option<&QueueName>,
    ) -> Result<BTreeMap<QueueName, Counts>> {
        let names = tube.map(|tube| [tube.clone()].into());
        let queues = self.read(Extras::default(), move |view| view.counts(&names)).await?;
        let tubes = queues.iter().filter(|it| is_tube_name(it.queue.as_str()));
        let counts = tubes.map(|it| (it.queue.clone(), Counts::of(it)));
        Ok(counts.filter(|(_, counts)| *counts != Counts::default()).collect())
    }

    /// Adds the counts of these tubes' jobs.
    async fn add_job_counts(
        &mut self,
        stats: &mut Yaml,
        tube: Option<&QueueName>,
        counts: &BTreeMap<QueueName, Counts>,
    ) -> Result<()> {
        let urgent = self.link.during(self.client.count_urgent(tube.cloned())).await?;
        // They are of a later commit.
        let urgent = counts.iter().filter_map(|(name, it)| Some(it.ready.min(*urgent.get(name)?)));
        let sum = |of: fn(&Counts) -> u64| counts.values().map(of).sum::<u64>();
        stats
            .pair("current-jobs-urgent", urgent.sum::<u64>())
            .pair("current-jobs-ready", sum(|it| it.ready))
            .pair("current-jobs-reserved", sum(|it| it.reserved))
            .pair("current-jobs-delayed", sum(|it| it.delayed))
            .pair("current-jobs-buried", sum(|it| it.buried));
        Ok(())
    }

    pub(super) async fn server_stats(&mut self) -> Result<()> {
        let (counts, mut stats) = (self.counts(None).await?, Yaml::default());
        self.add_job_counts(&mut stats, None, &counts).await?;
        let roster = self.service.roster.lock();
        for (name, count) in Counter::NAMES.iter().zip(roster.commands) {
            stats.pair(format_args!("cmd-{name}"), count);
        }
        let mut tubes = roster.kept();
        tubes.extend(counts.into_keys());
        stats
            .pair("job-timeouts", roster.timeouts)
            .pair("total-jobs", roster.total_jobs)
            .pair("max-job-size", self.service.settings.max_job_bytes)
            .pair("current-tubes", tubes.len())
            .pair("current-connections", roster.connections)
            .pair("current-producers", roster.producers)
            .pair("current-workers", roster.workers)
            .pair("current-waiting", roster.waiting)
            .pair("total-connections", roster.total_connections);
        drop(roster);
        self.add_process_stats(&mut stats);
        stats.send(self.out());
        Ok(())
    }

    fn add_process_stats(&self, stats: &mut Yaml) {
        let usage = getrusage(UsageWho::RUSAGE_SELF).map(|it| [it.user_time(), it.system_time()]);
        let [user, system] = usage.unwrap_or([TimeVal::new(0, 0); 2]);
        stats
            .pair("pid", std::process::id())
            .pair("version", VERSION)
            .pair("rusage-utime", seconds(user))
            .pair("rusage-stime", seconds(system))
            .pair("uptime", self.service.started.elapsed().as_secs());
        // The store is no binlog, and beanstalkd without one gives zeros too.
        for name in
            ["oldest-index", "current-index", "records-migrated", "records-written", "max-size"]
        {
            stats.pair(format_args!("binlog-{name}"), 0);
        }
        let host = uname().ok();
        let of_host = |part: fn(&UtsName) -> &OsStr| host.as_ref().map_or(OsStr::new(""), part);
        stats
            .pair("draining", self.service.is_draining())
            .pair("id", format_args!("{:016x}", self.service.instance))
            .pair("hostname", of_host(UtsName::nodename).display())
            .pair("os", of_host(UtsName::version).display())
            .pair("platform", of_host(UtsName::machine).display());
    }

    pub(super) async fn tube_stats(&mut self, name: &QueueName) -> Result<()> {
        let counts = self.counts(Some(name)).await?;
        if counts.is_empty() && !self.service.roster.lock().keeps(name) {
            self.say(reply::NOT_FOUND);
            return Ok(());
        }
        let mut stats = Yaml::default();
        stats.pair("name", name.as_str());
        self.add_job_counts(&mut stats, Some(name), &counts).await?;
        let policies = self.link.during(self.client.policies()).await?;
        let (tube, now) = (self.service.roster.lock().tube(name), queue::now());
        let (pause, left) = match policies.queue(name).map(|it| (it.is_paused, it.paused_until)) {
            Some((true, _)) => (FOR_EVER, FOR_EVER),
            Some((_, Some(until))) if now < until => {
                let left = until.since(now).min(FOR_EVER);
                // Only the node that was asked for the pause knows how long it was to be.
                let asked = tube.totals.pause.filter(|&(_, end)| end == until);
                (asked.map_or(left, |(seconds, _)| Duration::from_secs(seconds.into())), left)
            }
            _ => Default::default(),
        };
        stats
            .pair("total-jobs", tube.totals.jobs)
            .pair("current-using", tube.using)
            .pair("current-watching", tube.watching)
            .pair("current-waiting", tube.waiting)
            .pair("cmd-delete", tube.totals.deletes)
            .pair("cmd-pause-tube", tube.totals.pauses)
            .pair("pause", pause.as_secs())
            .pair("pause-time-left", left.as_secs())
            .send(self.out());
        Ok(())
    }

    pub(super) async fn job_stats(&mut self, id: JobId) -> Result<()> {
        let row = self.find(id, &[]).await?;
        match row.and_then(|row| Some((state_of(&row)?, row.job))) {
            Some((state, job)) => stats_of(&job, state).send(self.out()),
            None => self.say(reply::NOT_FOUND),
        }
        Ok(())
    }
}

fn stats_of(job: &Job, state: State) -> Yaml {
    let (Job { id, spec, progress }, now) = (job, queue::now());
    let ttr = spec.timeout.map_or(FOR_EVER, |span| span.duration().min(FOR_EVER));
    let deadline = job.delivery().and_then(|delivery| delivery.deadline(spec.timeout));
    let (name, left) = match state {
        State::Ready => ("ready", Duration::ZERO),
        State::Delayed => ("delayed", progress.run_at.since(now)),
        State::Reserved => ("reserved", deadline.map_or(FOR_EVER, |(at, _)| at.since(now))),
        State::Buried => ("buried", Duration::ZERO),
    };
    let loans = progress.loans.as_deref().copied().unwrap_or_default();
    let mut stats = Yaml::default();
    stats
        .pair("id", id)
        .pair("tube", spec.queue.as_str())
        .pair("state", name)
        .pair("pri", spec.unsigned_priority())
        .pair("age", now.since(spec.created_at).as_secs())
        .pair("delay", loans.delay_seconds)
        .pair("ttr", ttr.as_secs())
        .pair("time-left", left.min(FOR_EVER).as_secs())
        .pair("file", 0)
        .pair("reserves", progress.deliveries)
        .pair("timeouts", loans.timeouts)
        .pair("releases", loans.releases)
        .pair("buries", loans.buries)
        .pair("kicks", loans.kicks);
    stats
}
