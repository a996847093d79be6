//! The open sessions: how many there may be, what each is doing, and how to stop one.

use super::Interrupt;
use crate::engine::{Command, Word};
use crate::expr::{Activity, Identity, Login, Sessions};
use crate::job::ClientId;
use crate::policy::{Policies, Role};
use crate::refusal::{Refusal, Result, SqlState};
use crate::runtime::{Client, Handle, Request, Signal};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A pid's millions say which node of a cluster has the session.
const PIDS_PER_NODE: i32 = 1_000_000;

pub struct Registry {
    pub max_connections: usize,
    pids: RangeInclusive<i32>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    by_pid: BTreeMap<i32, Arc<Presence>>,
    ever_opened: u64,
}

/// The part of a session that others can reach.
pub struct Presence {
    pub identity: Arc<Identity>,
    /// What a cancel request must give.
    pub secret: i32,
    pub interrupt: Arc<Interrupt>,
    pub engine: Client,
    activity: Mutex<Activity>,
}

impl Presence {
    pub(super) fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock()
    }

    pub fn end(&self) {
        self.interrupt.terminate();
        self.engine.tell(Command::Relay(Word::End));
    }
}

impl Registry {
    pub fn new(max_connections: usize, node: Option<u64>) -> Self {
        let base = node.map(|node| node as i32 * PIDS_PER_NODE);
        let pids = base.map_or(1..=i32::MAX, |base| base + 1..=base + PIDS_PER_NODE - 1);
        let max_connections = max_connections.min(pids.size_hint().0);
        Self { max_connections, pids, open: Mutex::default() }
    }

    /// Gives the identity its pid. Its session calls [`Self::remove`] when it ends.
    pub(super) fn add(&self, identity: Identity, engine: &Handle) -> Result<Arc<Presence>> {
        let secret = getrandom::u32().map_err(Refusal::internal)?.cast_signed();
        let mut open = self.open.lock();
        if open.by_pid.len() >= self.max_connections {
            return Err(self.too_many());
        }
        // In time they come round again.
        let pid = loop {
            let pid =
                self.pids.start() + (open.ever_opened % self.pids.size_hint().0 as u64) as i32;
            open.ever_opened += 1;
            if !open.by_pid.contains_key(&pid) {
                break pid;
            }
        };
        let presence = Arc::new(Presence {
            identity: Arc::new(Identity { pid, ..identity }),
            secret,
            interrupt: Arc::default(),
            engine: Client { id: ClientId(open.ever_opened), engine: engine.clone() },
            activity: Mutex::new(Activity { state: "idle", ..Activity::default() }),
        });
        open.by_pid.insert(pid, presence.clone());
        Ok(presence)
    }

    pub(super) fn remove(&self, pid: i32) {
        self.open.lock().by_pid.remove(&pid);
    }

    fn too_many(&self) -> Refusal {
        Refusal::new(
            SqlState::TOO_MANY_CONNECTIONS,
            format!("sorry, too many clients already: the limit is {}", self.max_connections),
            "Close idle connections, or raise --max-connections.",
        )
    }

    pub fn count(&self) -> usize {
        self.open.lock().by_pid.len()
    }

    pub fn all(&self) -> Vec<Arc<Presence>> {
        self.open.lock().by_pid.values().cloned().collect()
    }

    fn find(&self, pid: i32) -> Option<Arc<Presence>> {
        self.open.lock().by_pid.get(&pid).cloned()
    }

    /// Whether another node of the cluster gives out this pid.
    fn is_elsewhere(&self, pid: i32, engine: &Handle) -> bool {
        let node = u64::try_from(pid / PIDS_PER_NODE);
        !self.pids.contains(&pid) && engine.nodes.lock().iter().any(|it| Ok(it.id) == node)
    }

    /// A load balancer may have sent the request to another node than its session's.
    pub fn cancel(&self, pid: i32, secret: i32, engine: &Handle) {
        let signal = Signal { pid, secret: Some(secret), ends_it: false };
        if self.is_elsewhere(pid, engine) {
            engine.post(Request::Signal(signal))
        } else {
            self.obey(signal)
        }
    }

    pub fn obey(&self, Signal { pid, secret, ends_it }: Signal) {
        match self.find(pid).filter(|session| secret.is_none_or(|given| given == session.secret)) {
            Some(session) if ends_it => session.end(),
            Some(session) => session.interrupt.cancel(),
            None => {}
        }
    }

    /// Ends the sessions of users who are gone or may no longer work, as jobs could reach those
    /// without a statement. Any other change takes effect with a session's next statement.
    pub fn end_demoted(&self, before: &Policies, after: &Policies) {
        for session in self.open.lock().by_pid.values() {
            let [could, can] = [before, after].map(|users| {
                session.identity.roles_in(users).map(|roles| roles.allows(Role::Worker))
            });
            if can.is_none() || can < could {
                session.end();
            }
        }
    }
}

impl Sessions for Registry {
    fn list(&self) -> Vec<(Arc<Identity>, Activity)> {
        self.all()
            .iter()
            .map(|session| (session.identity.clone(), session.activity().clone()))
            .collect()
    }

    fn signal(&self, asker: &Login, pid: i32, ends_it: bool) -> Result<bool> {
        let signal = Signal { pid, secret: None, ends_it };
        let Some(session) = self.find(pid) else {
            let Some(own) =
                self.find(asker.pid).filter(|own| self.is_elsewhere(pid, &own.engine.engine))
            else {
                return Ok(false);
            };
            if !asker.roles.allows(Role::Admin) {
                return Err(Refusal::forbidden(
                    "stopping another node's session",
                    Role::Admin.name(),
                ));
            }
            own.engine.engine.post(Request::Signal(signal));
            return Ok(true);
        };
        if !asker.oversees(&session.identity) {
            return Err(Refusal::forbidden("stopping another user's session", Role::Admin.name()));
        }
        self.obey(signal);
        Ok(true)
    }
}
