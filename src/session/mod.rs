//! One client's state, and the running of its statements. Nothing here knows the protocol's bytes.

mod draft;
mod interrupt;
mod outcome;
mod portal;
mod run;
mod streaming;
mod transaction;

pub use crate::expr::Row;
pub use interrupt::Interrupt;
pub use outcome::{Outcome, Pending, Rows, Step, Tag, Transfer};
pub use portal::{Formats, Lifetime, Portal, Progress};
pub use transaction::Phase;

use crate::dialect::{Channel, Plan, PlanCache, Script};
use crate::engine::Command;
use crate::expr::Login;
use crate::query::Queries;
use crate::refusal::{Refusal, Result};
use crate::runtime::Client;
use crate::settings::Settings;
use crate::value::Type;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use streaming::Streaming;
use tokio::time::Instant;
use transaction::Transaction;

/// Longer SQL takes over a millisecond to plan.
const MAX_INLINE_SQL_BYTES: usize = 32 << 10;

/// What all sessions share.
pub struct Services {
    pub plans: PlanCache,
    pub queries: Queries,
}

pub struct Session {
    engine: Client,
    services: Arc<Services>,
    login: Arc<Login>,
    interrupt: Arc<Interrupt>,
    /// When the running statement times out.
    deadline: Option<Instant>,
    /// What `RESET` goes back to.
    initial: Settings,
    state: State,
    transaction: Transaction,
    streaming: Streaming,
    prepared: HashMap<String, Arc<Plan>>,
    portals: HashMap<String, Portal>,
}

/// What a rollback puts back.
#[derive(Clone, Default)]
struct State {
    settings: Settings,
    channels: Arc<BTreeSet<Channel>>,
}

impl State {
    fn is_same(&self, other: &Self) -> bool {
        self.settings.is_same(&other.settings) && Arc::ptr_eq(&self.channels, &other.channels)
    }
}

impl Session {
    pub fn new(
        engine: Client,
        services: Arc<Services>,
        login: Login,
        settings: Settings,
        interrupt: Arc<Interrupt>,
    ) -> Self {
        Self {
            engine,
            services,
            login: Arc::new(login),
            interrupt,
            deadline: None,
            initial: settings.clone(),
            state: State { settings, channels: Arc::default() },
            transaction: Transaction::default(),
            streaming: Streaming::default(),
            prepared: HashMap::new(),
            portals: HashMap::new(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    pub async fn plan(&mut self, sql: &str, declared: &[Type]) -> Result<Script> {
        if sql.len() <= MAX_INLINE_SQL_BYTES {
            return self.services.plans.plan(sql, declared);
        }
        let (services, sql, declared) = (self.services.clone(), sql.to_owned(), declared.to_vec());
        offload_if(true, move || services.plans.plan(&sql, &declared)).await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Rows that were never sent go back first, so that they are not counted as lost.
        self.portals.clear();
        self.engine.tell(Command::Disconnect);
    }
}

/// Runs slow work on another thread, so that the engine and other clients do not wait for it.
pub async fn offload_if<T: Send + 'static>(
    is_slow: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if !is_slow {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(Refusal::internal)?
}

/// For the arm of a match on the engine's reply that its command rules out.
fn unexpected_reply() -> Refusal {
    Refusal::internal("the engine's reply does not fit the command")
}
