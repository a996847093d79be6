//! The open sessions: how many there may be, what each is doing, and how to stop one.

use super::Interrupt;
use crate::engine::{Command, Word};
use crate::expr::{Activity, Identity, Login, Sessions};
use crate::job::ClientId;
use crate::policy::{Policies, Role};
use crate::refusal::{Refusal, Result, SqlState};
use crate::runtime::Client;
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Registry {
    pub max_connections: usize,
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
    pub fn new(max_connections: usize) -> Self {
        Self { max_connections, open: Mutex::default() }
    }

    /// Gives the identity its pid. Its session calls [`Self::remove`] when it ends.
    pub(super) fn add(
        &self,
        identity: Identity,
        engine: &crate::runtime::Handle,
    ) -> Result<Arc<Presence>> {
        let secret = getrandom::u32().map_err(Refusal::internal)?.cast_signed();
        let mut open = self.open.lock();
        if open.by_pid.len() >= self.max_connections {
            return Err(self.too_many());
        }
        // A pid has only 31 bits, so after two billion connections they come round again.
        let pid = loop {
            open.ever_opened += 1;
            let pid = (open.ever_opened & i32::MAX as u64) as i32;
            if pid != 0 && !open.by_pid.contains_key(&pid) {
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

    pub fn cancel(&self, pid: i32, secret: i32) {
        if let Some(session) =
            self.open.lock().by_pid.get(&pid).filter(|session| session.secret == secret)
        {
            session.interrupt.cancel();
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
        let Some(session) = self.open.lock().by_pid.get(&pid).cloned() else { return Ok(false) };
        if !asker.oversees(&session.identity) {
            return Err(Refusal::forbidden("stopping another user's session", Role::Admin.name()));
        }
        if ends_it {
            session.end()
        } else {
            session.interrupt.cancel()
        }
        Ok(true)
    }
}
