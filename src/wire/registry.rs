//! The open sessions, by the process id and key that a cancel request gives.

use crate::job::ClientId;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::Interrupt;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Registry {
    max_connections: usize,
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    by_pid: HashMap<i32, (i32, Arc<Interrupt>)>,
    opened: u64,
}

/// A session's entry, which goes when this is dropped.
pub struct Registration<'a> {
    registry: &'a Registry,
    pub client: ClientId,
    pub pid: i32,
    pub secret: i32,
    pub interrupt: Arc<Interrupt>,
}

impl Registry {
    pub fn new(max_connections: usize) -> Self {
        Self { max_connections, sessions: Mutex::default() }
    }

    pub(super) fn register(&self) -> Result<Registration<'_>> {
        let secret = getrandom::u32().map_err(Refusal::internal)?.cast_signed();
        let mut sessions = self.sessions();
        if sessions.by_pid.len() >= self.max_connections {
            return Err(Refusal::new(
                SqlState::TOO_MANY_CONNECTIONS,
                format!("sorry, too many clients already: the limit is {}", self.max_connections),
                "Close idle connections, or raise --max-connections.",
            ));
        }
        // A pid has only 31 bits, so after two billion connections they come round again.
        let pid = loop {
            sessions.opened += 1;
            let pid = (sessions.opened & i32::MAX as u64) as i32;
            if pid != 0 && !sessions.by_pid.contains_key(&pid) {
                break pid;
            }
        };
        let interrupt = Arc::<Interrupt>::default();
        sessions.by_pid.insert(pid, (secret, interrupt.clone()));
        Ok(Registration {
            registry: self,
            client: ClientId(sessions.opened),
            pid,
            secret,
            interrupt,
        })
    }

    pub(super) fn cancel(&self, pid: i32, secret: i32) {
        if let Some((_, interrupt)) =
            self.sessions().by_pid.get(&pid).filter(|(known, _)| *known == secret)
        {
            interrupt.cancel();
        }
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.registry.sessions().by_pid.remove(&self.pid);
    }
}
