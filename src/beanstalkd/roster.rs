//! What this node's clients have done, for the statistics, and which tubes they keep in being.
//!
//! A tube exists while it has a job, or a client uses or watches it. When it ends, its totals end
//! too. One that no client has is *dormant* here. No client can add to it, so it has ended if and only
//! if it has no job by the time that a client comes back, and that is when the session looks.

use super::Service;
use super::wire::Counter;
use crate::queue::job::{QueueName, Timestamp};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

/// The tube that a client starts with. It always exists.
pub static DEFAULT_TUBE: LazyLock<QueueName> = LazyLock::new(|| "default".into());

/// Dormant tubes are looked through when the roster has doubled, and has at least this many.
const MIN_SWEPT_TUBES: usize = 1024;

#[derive(Default)]
pub struct Roster {
    pub commands: [u64; Counter::NAMES.len()],
    pub timeouts: u64,
    pub total_jobs: u64,
    pub total_connections: u64,
    pub connections: u64,
    pub producers: u64,
    pub workers: u64,
    pub waiting: u64,
    tubes: BTreeMap<QueueName, Tube>,
    /// How many tubes the last sweep left.
    swept_tubes: usize,
}

/// How many clients have a tube in each way, and its totals.
#[derive(Clone, Copy, Default)]
pub struct Tube {
    pub using: u64,
    pub watching: u64,
    pub waiting: u64,
    pub totals: Totals,
}

/// What has been done to a tube since it came into being.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub jobs: u64,
    pub deletes: u64,
    pub pauses: u64,
    /// The length and the end of the latest pause.
    pub pause: Option<(u32, Timestamp)>,
}

impl Tube {
    fn has_clients(&self) -> bool {
        self.using + self.watching > 0
    }
}

impl Roster {
    pub fn tube(&self, name: &QueueName) -> Tube {
        self.tubes.get(name).copied().unwrap_or_default()
    }

    /// Whether the tube exists even if it has no job.
    pub fn keeps(&self, name: &QueueName) -> bool {
        *name == *DEFAULT_TUBE || self.tube(name).has_clients()
    }

    /// The tubes that exist even if they have no job.
    pub fn kept(&self) -> BTreeSet<QueueName> {
        let had = self.tubes.iter().filter(|(_, tube)| tube.has_clients());
        had.map(|(name, _)| name).chain([&*DEFAULT_TUBE]).cloned().collect()
    }

    pub fn change(&mut self, name: &QueueName, change: impl FnOnce(&mut Tube)) {
        let tube = match self.tubes.get_mut(name) {
            Some(tube) => tube,
            None => self.tubes.entry(name.clone()).or_default(),
        };
        change(tube);
        if !tube.has_clients() && tube.totals == Totals::default() {
            self.tubes.remove(name);
        }
    }

    /// Adds a client to a tube. If that was dormant, it takes its totals out, for the caller to
    /// [restore](Self::restore) unless the tube has ended.
    fn join(&mut self, name: &QueueName, add: fn(&mut Tube)) -> Option<Totals> {
        let (is_dormant, mut totals) = (!self.keeps(name), Totals::default());
        self.change(name, |tube| {
            add(tube);
            if is_dormant {
                totals = std::mem::take(&mut tube.totals);
            }
        });
        Some(totals).filter(|totals| *totals != Totals::default())
    }

    pub fn restore(&mut self, name: &QueueName, earlier: Totals) {
        self.change(name, |Tube { totals, .. }| {
            totals.jobs += earlier.jobs;
            totals.deletes += earlier.deletes;
            totals.pauses += earlier.pauses;
            totals.pause = totals.pause.or(earlier.pause);
        });
    }

    pub fn needs_sweep(&self) -> bool {
        self.tubes.len() >= MIN_SWEPT_TUBES.max(2 * self.swept_tubes)
    }

    /// Forgets the dormant tubes that have ended, but not a pause that still has to be lifted.
    pub fn sweep(&mut self, now: Timestamp, has_jobs: impl Fn(&QueueName) -> bool) {
        self.tubes.retain(|name, tube| {
            let is_paused = tube.totals.pause.is_some_and(|(_, until)| now < until);
            *name == *DEFAULT_TUBE || tube.has_clients() || is_paused || has_jobs(name)
        });
        self.swept_tubes = self.tubes.len();
    }
}

/// One client's entries in the roster, which go when this is dropped.
pub struct Member {
    service: Arc<Service>,
    used: QueueName,
    watched: BTreeSet<QueueName>,
    is_producer: bool,
    is_worker: bool,
    is_waiting: bool,
}

impl Member {
    pub fn new(service: Arc<Service>) -> Self {
        let mut roster = service.roster.lock();
        roster.connections += 1;
        roster.total_connections += 1;
        roster.join(&DEFAULT_TUBE, |tube| tube.using += 1);
        roster.join(&DEFAULT_TUBE, |tube| tube.watching += 1);
        drop(roster);
        let (used, watched) = (DEFAULT_TUBE.clone(), [DEFAULT_TUBE.clone()].into());
        Self { service, used, watched, is_producer: false, is_worker: false, is_waiting: false }
    }

    pub fn used(&self) -> &QueueName {
        &self.used
    }

    pub fn watched(&self) -> &BTreeSet<QueueName> {
        &self.watched
    }

    /// Gives the totals of a tube that was dormant.
    pub fn use_tube(&mut self, name: &QueueName) -> Option<Totals> {
        let mut roster = self.service.roster.lock();
        let totals = roster.join(name, |tube| tube.using += 1);
        roster.change(&std::mem::replace(&mut self.used, name.clone()), |tube| tube.using -= 1);
        totals
    }

    /// Gives the totals of a tube that was dormant.
    pub fn watch(&mut self, name: &QueueName) -> Option<Totals> {
        let is_new = self.watched.insert(name.clone());
        is_new.then(|| self.service.roster.lock().join(name, |tube| tube.watching += 1))?
    }

    pub fn ignore(&mut self, name: &QueueName) {
        if self.watched.remove(name) {
            self.service.roster.lock().change(name, |tube| tube.watching -= 1);
        }
    }

    pub fn become_producer(&mut self) {
        if !std::mem::replace(&mut self.is_producer, true) {
            self.service.roster.lock().producers += 1;
        }
    }

    pub fn become_worker(&mut self) {
        if !std::mem::replace(&mut self.is_worker, true) {
            self.service.roster.lock().workers += 1;
        }
    }

    pub fn set_waiting(&mut self, is_waiting: bool) {
        if std::mem::replace(&mut self.is_waiting, is_waiting) == is_waiting {
            return;
        }
        let step = |count: &mut u64| if is_waiting { *count += 1 } else { *count -= 1 };
        let mut roster = self.service.roster.lock();
        step(&mut roster.waiting);
        for name in &self.watched {
            roster.change(name, |tube| step(&mut tube.waiting));
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.set_waiting(false);
        let mut roster = self.service.roster.lock();
        roster.connections -= 1;
        roster.producers -= u64::from(self.is_producer);
        roster.workers -= u64::from(self.is_worker);
        roster.change(&self.used, |tube| tube.using -= 1);
        for name in &self.watched {
            roster.change(name, |tube| tube.watching -= 1);
        }
    }
}
