//! `use`, `watch`, `ignore`, `pause-tube`, and the lists of tubes.

use super::Session;
use crate::beanstalkd::NAME;
use crate::beanstalkd::roster::Totals;
use crate::beanstalkd::wire::reply::{self, Yaml};
use crate::queue::job::{QueueName, Timestamp};
use crate::queue::policy::{Kind, Policy, QueueSettings};
use crate::queue::{self, Error, Extras, MAX_SUBSCRIBED_QUEUES, Purpose, Result, View};
use std::collections::BTreeSet;
use std::time::Duration;

/// About what a watched tube costs, here, in the roster and in the queue, with the longest name.
const WATCH_BYTES: usize = 1024;

fn list_of(tubes: &BTreeSet<QueueName>) -> Yaml {
    let mut list = Yaml::default();
    for tube in tubes {
        list.item(tube.as_str());
    }
    list
}

/// The roster knows neither another node's clients nor those of SQL.
fn may_have_clients_elsewhere(view: &View, tube: &QueueName) -> bool {
    let others = view.workers().iter().filter(|worker| worker.description.name != NAME);
    let mut topics = others.flat_map(|worker| worker.description.topics.iter());
    !view.nodes().is_empty()
        || topics.any(|it| it == "jobs" || it.strip_prefix("jobs:") == Some(tube.as_str()))
}

/// Whether these settings are only those of a pause that is over.
fn is_spent(settings: &QueueSettings, now: Timestamp) -> bool {
    let paused_until = settings.paused_until.filter(|&until| until <= now);
    paused_until.is_some()
        && *settings == QueueSettings { paused_until, ..QueueSettings::new(settings.name.clone()) }
}

impl Session {
    pub(super) async fn use_tube(&mut self, tube: &QueueName) -> Result<()> {
        let dormant = self.member.use_tube(tube);
        self.wake(tube, dormant).await?;
        self.say_used();
        Ok(())
    }

    pub(super) fn say_used(&mut self) {
        reply::line(self.link.outbox.tail(), "USING", &[self.member.used().as_str()]);
    }

    pub(super) async fn watch(&mut self, tube: &QueueName) -> Result<()> {
        let watched = self.member.watched();
        let count = watched.len() + usize::from(!watched.contains(tube));
        if count > MAX_SUBSCRIBED_QUEUES {
            return Err(Error::TooManyQueues);
        }
        self.watch_share.resize(count * WATCH_BYTES)?;
        let dormant = self.member.watch(tube);
        self.wake(tube, dormant).await?;
        reply::number(self.out(), "WATCHING", count as u64);
        Ok(())
    }

    pub(super) fn ignore(&mut self, tube: &QueueName) {
        if self.member.watched().iter().eq([tube]) {
            return self.say(reply::NOT_IGNORED);
        }
        self.member.ignore(tube);
        let count = self.member.watched().len();
        self.watch_share.shrink_to(count * WATCH_BYTES);
        reply::number(self.out(), "WATCHING", count as u64);
    }

    pub(super) fn list_watched(&mut self) {
        list_of(self.member.watched()).send(self.out());
    }

    pub(super) async fn list_tubes(&mut self) -> Result<()> {
        let with_jobs = self.counts(None).await?;
        let mut tubes = self.service.roster.lock().kept();
        tubes.extend(with_jobs.into_keys());
        list_of(&tubes).send(self.out());
        Ok(())
    }

    /// Finds out whether a tube that was dormant had ended. If so, its totals and its pause go.
    async fn wake(&mut self, tube: &QueueName, dormant: Option<Totals>) -> Result<()> {
        if dormant.is_none() && !self.service.roster.lock().needs_sweep() {
            return Ok(());
        }
        let was_paused = dormant.is_some_and(|totals| totals.pause.is_some());
        let extras = Extras { workers: was_paused, ..Extras::default() };
        let view = self.link.during(self.client.view(extras)).await?;
        let (now, has_jobs) = (queue::now(), |name: &_| view.has_open_jobs(name) == Ok(true));
        if self.service.roster.lock().needs_sweep() {
            self.service.roster.lock().sweep(now, has_jobs);
        }
        let Some(totals) = dormant else { return Ok(()) };
        if has_jobs(tube) || (was_paused && may_have_clients_elsewhere(&view, tube)) {
            self.service.roster.lock().restore(tube, totals);
        } else if let Some((_, until)) = totals.pause.filter(|&(_, until)| now < until)
            && view.policies()?.queue(tube).is_some_and(|it| it.paused_until == Some(until))
        {
            self.set_pause(tube, None, format!("pause-tube {} 0", tube.as_str())).await?;
        }
        Ok(())
    }

    pub(super) async fn pause_tube(&mut self, tube: &QueueName, seconds: u32) -> Result<()> {
        let view = self.link.during(self.client.view(Extras::default())).await?;
        if !view.has_open_jobs(tube)? && !self.service.roster.lock().keeps(tube) {
            self.say(reply::NOT_FOUND);
            return Ok(());
        }
        drop(view);
        let until = (seconds > 0).then(|| queue::now().after(Duration::from_secs(seconds.into())));
        self.set_pause(tube, until, format!("pause-tube {} {seconds}", tube.as_str())).await?;
        self.service.roster.lock().change(tube, |tube| {
            tube.totals.pauses += 1;
            tube.totals.pause = until.map(|until| (seconds, until));
        });
        self.say(reply::PAUSED);
        Ok(())
    }

    /// Changes only the queue's `paused_until`, and clears away what earlier pauses have left.
    async fn set_pause(
        &mut self,
        tube: &QueueName,
        paused_until: Option<Timestamp>,
        statement: String,
    ) -> Result<()> {
        let (relation, statement) = (Some("queues"), statement.into());
        let purpose = Purpose { command: "UPDATE", relation, statement, rest_digest: None };
        loop {
            let mut changes = self.link.during(self.client.policy_changes(Kind::Queue)).await?;
            let now = queue::now();
            for policy in changes.before().clone().of_kind(Kind::Queue) {
                if matches!(policy, Policy::Queue(settings) if is_spent(settings, now)) {
                    changes.remove(policy.key().name);
                }
            }
            let unset = QueueSettings::new(tube.clone());
            let before = changes.before().queue(tube).map_or(&unset, |settings| settings);
            let after = QueueSettings { paused_until, ..before.clone() };
            if after == unset {
                changes.remove(tube.0.clone());
            } else {
                changes.put(Policy::Queue(after.into()))?;
            }
            match self.link.during(self.client.change_policies(&changes, &purpose, 1)).await {
                Err(Error::ConcurrentUpdate) => {}
                done => return done,
            }
        }
    }
}
