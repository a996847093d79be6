//! One client's state, and the running of its statements. Nothing here knows the protocol's bytes.

mod budget;
mod draft;
mod interrupt;
mod outcome;
mod portal;
mod registry;
mod run;
mod shelf;
mod streaming;
mod transaction;
mod turns;

pub use crate::expr::Row;
pub use budget::Budget;
pub use interrupt::Interrupt;
pub use outcome::{Outcome, Pending, Rows, Step, Tag, Transfer};
pub use portal::{Formats, Lifetime, Portal, Progress};
pub use registry::{Presence, Registry};
pub use transaction::Phase;
pub use turns::Turns;

use crate::dialect::{Channel, Plan, PlanCache, Script};
use crate::engine::Command;
use crate::expr::{Identity, Login};
use crate::policy::{Policies, Role};
use crate::query::Queries;
use crate::refusal::{Refusal, Result};
use crate::runtime::{Client, Handle, Mailbox};
use crate::settings::Settings;
use crate::value::{Type, Value, text};
use shelf::Shelf;
use std::collections::BTreeSet;
use std::sync::Arc;
use streaming::Streaming;
use tokio::sync::watch;
use tokio::time::Instant;
use transaction::Transaction;

/// Longer SQL takes over a millisecond to plan.
const MAX_INLINE_SQL_BYTES: usize = 32 << 10;
/// What a `*` can stand for.
const BYTES_PER_STAR: usize = 1 << 10;

/// What all sessions share.
pub struct Services {
    pub plans: PlanCache,
    pub queries: Queries,
    pub engine: Handle,
    pub registry: Arc<Registry>,
    pub write_budget: Arc<Budget>,
    pub turns: Turns,
}

pub struct Session {
    engine: Client,
    services: Arc<Services>,
    presence: Arc<Presence>,
    login: Arc<Login>,
    users: watch::Receiver<Policies>,
    /// Covers the draft, and the writes that the running statement has gathered.
    share: budget::Share,
    interrupt: Arc<Interrupt>,
    /// When the running statement times out.
    deadline: Option<Instant>,
    /// What `RESET` goes back to.
    initial: Settings,
    state: State,
    transaction: Transaction,
    streaming: Streaming,
    prepared: Shelf<Arc<Plan>>,
    portals: Shelf<Portal>,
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
    /// `identity` gets its pid here.
    pub fn open(
        services: &Arc<Services>,
        identity: Identity,
        mut settings: Settings,
    ) -> Result<(Self, Mailbox)> {
        let presence = services.registry.add(identity, &services.engine)?;
        let mut users = services.engine.users.clone();
        let login = login(&presence, users.borrow_and_update().clone(), services);
        settings.record("session_authorization", login.user.clone());
        settings.record(
            "is_superuser",
            if login.roles.allows(Role::Admin) { "on" } else { "off" }.into(),
        );
        let session = Self {
            engine: presence.engine.clone(),
            services: services.clone(),
            interrupt: presence.interrupt.clone(),
            presence,
            login,
            users,
            share: budget::Share::new(services.write_budget.clone()),
            deadline: None,
            initial: settings.clone(),
            state: State { settings, channels: Arc::default() },
            transaction: Transaction::default(),
            streaming: Streaming::default(),
            prepared: Shelf::new(
                "prepared statements",
                portal::MAX_PREPARED,
                portal::MAX_PREPARED_SQL_BYTES,
            ),
            portals: Shelf::new("portals", portal::MAX_PORTALS, portal::MAX_PORTAL_BYTES),
        };
        let mailbox = session.engine.attach();
        Ok((session, mailbox))
    }

    pub fn presence(&self) -> &Presence {
        &self.presence
    }

    /// Takes up any change to the user's roles.
    fn refresh_login(&mut self) {
        if self.users.has_changed().unwrap_or(false) {
            self.login =
                login(&self.presence, self.users.borrow_and_update().clone(), &self.services);
        }
    }

    /// To be called when the client is told that the session is ready.
    pub fn note_idle(&self) {
        let mut activity = self.presence.activity();
        activity.state = match self.phase() {
            Phase::Block => "idle in transaction",
            Phase::Failed => "idle in transaction (aborted)",
            Phase::Idle | Phase::Implicit => "idle",
        };
        activity.transaction_start = activity.transaction_start.filter(|_| self.is_in_block());
    }

    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    pub async fn plan(&mut self, sql: &str, declared: &[Type]) -> Result<Script> {
        if sql.len() + BYTES_PER_STAR * sql.bytes().filter(|&byte| byte == b'*').count()
            <= MAX_INLINE_SQL_BYTES
        {
            return self.services.plans.plan(sql, declared);
        }
        let (services, sql, declared) = (self.services.clone(), sql.to_owned(), declared.to_vec());
        offload_if(true, move || services.plans.plan(&sql, &declared)).await
    }

    /// A quicker way to the same end, for the statements that drivers fill in for every job.
    pub fn plan_lifted(&mut self, sql: &str) -> Option<(Arc<Plan>, Arc<[Value]>)> {
        const MAX_INLINE_LIFT_BYTES: usize = 256 << 10;
        let lift = || self.services.plans.plan_lifted(sql);
        let (plan, texts) = (sql.len() <= MAX_INLINE_LIFT_BYTES).then(lift)??;
        let now = self.transaction_time();
        let typed = texts.iter().zip(&plan.parameters);
        let values = typed.map(|(text, parameter)| {
            text::parse(text, parameter.ty, &self.settings().zone, now).ok()
        });
        let values = values.collect::<Option<_>>()?;
        Some((plan, values))
    }
}

fn login(presence: &Presence, users: Policies, services: &Services) -> Arc<Login> {
    let identity = presence.identity.clone();
    let roles = identity.roles_in(&users).unwrap_or_default();
    Arc::new(Login { identity, roles, users, sessions: services.registry.clone() })
}

impl Drop for Session {
    fn drop(&mut self) {
        // Rows that were never sent go back first, so that they are not counted as lost.
        self.portals.retain(|_, _| false);
        self.engine.tell(Command::Disconnect);
        self.services.registry.remove(self.login.pid);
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
