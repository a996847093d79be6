//! One connection's state, and the running of its statements. Nothing here knows the protocol's bytes.
//!
//! A session is what PostgreSQL adds to the queue's [`Client`]: settings, channels, prepared
//! statements, portals and transaction blocks. It holds no rule about jobs. `run` has a file for each
//! kind of statement, which turns it into calls of the client.

mod listening;
mod named;
mod portal;
mod response;
mod run;
mod timeouts;
mod transaction;

pub use crate::sql::expr::Row;
pub use portal::{Formats, Lifetime, Portal, PortalState};
pub use response::{Pending, Response, Rows, Step, Tag, Transfer};
pub use transaction::Phase;

use crate::queue::{self, Client, NewJob, Queue};
use crate::sql::exec::Queries;
use crate::sql::expr::Context;
use crate::sql::parse::{Channel, PlanCache, Script};
use crate::sql::refusal::{Refusal, Result, quoted};
use crate::sql::settings::Settings;
use crate::sql::statement::Plan;
use crate::sql::value::{Type, Value, text};
use listening::Listening;
use named::Named;
use run::Run;
use std::collections::BTreeSet;
use std::sync::Arc;
use timeouts::Limit;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use transaction::Transaction;

/// Longer SQL takes over a millisecond to plan.
const MAX_INLINE_SQL_BYTES: usize = 32 << 10;
const MAX_LONG_PLANS_AT_ONCE: usize = 2;
/// What a `*` can stand for.
const BYTES_PER_STAR: usize = 1 << 10;
const MAX_INLINE_LIFT_BYTES: usize = 256 << 10;

/// What all sessions share.
pub struct Services {
    pub plans: PlanCache,
    /// Planning takes many times the memory of the text, so long texts take turns.
    long_planning: Arc<Semaphore>,
    pub queries: Queries,
    pub queue: Arc<Queue>,
}

impl Services {
    pub fn new(queries: Queries, queue: Arc<Queue>) -> Self {
        let long_planning = Arc::new(Semaphore::new(MAX_LONG_PLANS_AT_ONCE));
        Self { plans: PlanCache::default(), long_planning, queries, queue }
    }
}

/// A client that has logged in.
pub struct Session {
    pub client: Client,
    pub listening: Listening,
    services: Arc<Services>,
    /// What `RESET` goes back to.
    initial: Settings,
    state: State,
    transaction: Transaction,
    /// When the session ends, unless its client sends something first.
    idle_deadline: Option<(Instant, Limit)>,
    prepared: Named<Arc<Plan>>,
    portals: Named<Portal>,
    /// Whether its settings are still those of a client that logged in without a password.
    is_trusted: bool,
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
    pub fn new(services: Arc<Services>, mut client: Client, mut settings: Settings) -> Self {
        let is_admin = client.login().is_server_admin;
        settings.record("session_authorization", client.identity().user.clone());
        settings.record("is_superuser", if is_admin { "on" } else { "off" }.into());
        if services.queue.is_read_only() {
            // Drivers that are given several hosts look at these to pass over a standby.
            for name in ["default_transaction_read_only", "transaction_read_only"] {
                settings.record(name, "on".into());
            }
        }
        client.activity().state = "idle";
        // No text becomes a `json` or `jsonb` value without being parsed.
        client.vouch_for_json();
        Self {
            listening: Listening::default(),
            services,
            initial: settings.clone(),
            state: State { settings, channels: Arc::default() },
            transaction: Transaction::default(),
            idle_deadline: None,
            prepared: Named::new(
                "prepared statements",
                portal::MAX_PREPARED,
                portal::MAX_PREPARED_SQL_BYTES,
                client.buffer_share(),
            ),
            portals: Named::new(
                "portals",
                portal::MAX_PORTALS,
                portal::MAX_PORTAL_BYTES,
                client.buffer_share(),
            ),
            is_trusted: client.identity().account.is_none(),
            client,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// The session that creates the first user becomes that user.
    pub fn follow_login(&mut self) {
        if self.is_trusted && self.client.login().account.is_some() {
            self.is_trusted = false;
            for settings in [&mut self.initial, &mut self.state.settings] {
                settings.record("session_authorization", self.client.identity().user.clone());
            }
        }
    }

    pub async fn plan(&mut self, sql: &str, declared: &[Type]) -> Result<Script> {
        let stars = sql.bytes().filter(|&byte| byte == b'*').count();
        if sql.len() + BYTES_PER_STAR * stars <= MAX_INLINE_SQL_BYTES {
            return self.services.plans.plan(sql, declared);
        }
        let turn = self.services.long_planning.clone().acquire_owned().await;
        let (services, sql, declared) = (self.services.clone(), sql.to_owned(), declared.to_vec());
        offload_if(true, move || {
            let _turn = turn;
            services.plans.plan(&sql, &declared)
        })
        .await
    }

    /// A quicker way to the same end, for the statements that drivers fill in for every job: the
    /// literals are lifted out as parameters, so that the rest has a cached plan.
    pub fn plan_lifted(&mut self, sql: &str) -> Option<(Arc<Plan>, Arc<[Value]>)> {
        if sql.len() > MAX_INLINE_LIFT_BYTES {
            return None;
        }
        let (plan, texts) = self.services.plans.plan_lifted(sql)?;
        let now = self.transaction_time();
        let typed = texts.iter().zip(&plan.parameters);
        let values = typed.map(|(text, parameter)| {
            text::parse(text, parameter.ty, &self.settings().style, now).ok()
        });
        let values = values.collect::<Option<_>>()?;
        Some((plan, values))
    }

    /// `is_last` promises that [`Self::end_implicit`] comes before any other statement.
    pub async fn execute(
        &mut self,
        plan: &Arc<Plan>,
        parameters: Arc<[Value]>,
        is_last: bool,
    ) -> Result<Step> {
        self.check_usable(plan)?;
        self.check_databases(plan)?;
        self.listening.note_statement();
        let now = self.transaction_time();
        // A statement that is a whole transaction needs no draft, and goes straight to the engine.
        if is_last && self.has_nothing_to_commit() {
            self.client.resume_autocommit();
        } else {
            self.client.begin();
        }
        self.client.set_durable(self.state.settings.synchronous_commit);
        let context = Context {
            now,
            statement_time: if self.is_in_block() { queue::now() } else { now },
            clock: queue::now,
            deadline: self.client.deadline(),
            statement: plan.text.clone(),
            parameters,
            hoisted: Vec::new(),
            settings: self.settings().clone(),
            login: self.client.login().clone(),
            channels: self.listening.channel_names(),
            subqueries: None,
        };
        self.note_started(plan, &context);
        let run = Run { plan: plan.clone(), context, services: self.services.clone() };
        run::statement(self, run, plan).await
    }

    /// To pass over the `staging` of `staging.public.jobs` would change the wrong database's jobs.
    fn check_databases(&mut self, plan: &Plan) -> Result<()> {
        for name in &plan.databases {
            let login = self.client.login();
            let meant = login.users.database_meant(name, &login.user);
            if meant.is_none_or(|database| database.id != login.database_id) {
                let what = format!("a reference to another database, {},", quoted(name));
                return Err(Refusal::unsupported(what, "Connect to that database."));
            }
        }
        Ok(())
    }

    /// Enqueues a COPY's jobs in its transaction. Each comes with its line in the data.
    pub async fn add_copied(&mut self, jobs: Vec<(u64, NewJob)>) -> Result<()> {
        let now = self.transaction_time();
        run::add_copied(&mut self.client, jobs, now).await
    }

    /// Takes up LISTEN, SET and BEGIN. If it gives `true`, call [`Self::subscribe`].
    pub fn review_subscription(&mut self) -> bool {
        let is_in_block = self.is_in_block();
        self.listening.review(&self.state, is_in_block)
    }

    /// Tells the queue what to push. When it returns, earlier pushes are in the mailbox.
    pub async fn subscribe(&mut self) -> Result<()> {
        self.listening.publish(&mut self.client).await
    }

    fn note_started(&self, plan: &Plan, context: &Context) {
        let mut activity = self.client.activity();
        activity.state = "active";
        activity.request = plan.shown.clone();
        activity.request_start = Some(context.statement_time);
        activity.transaction_start = Some(context.now);
    }

    /// To be called when the client is told that the session is ready.
    pub fn note_idle(&mut self) {
        self.start_idling();
        let mut activity = self.client.activity();
        activity.state = match self.phase() {
            Phase::Block => "idle in transaction",
            Phase::Failed => "idle in transaction (aborted)",
            Phase::Idle | Phase::Implicit => "idle",
        };
        if !self.is_in_block() {
            activity.transaction_start = None;
        }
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
