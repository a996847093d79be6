//! [`Client`], the only way to the jobs.
//!
//! It has a file for each verb: `enqueue`, `take`, `settle`, `edit`, `subscribe`, `read`, `flows`,
//! `transaction`, `locks`, `messages`, `policies` and `databases`. Whatever a front end does, these hold:
//!
//! - A client is in one database for life, and no call of it can name the jobs of another.
//! - Each call checks the user's role, as of the last change to any user.
//! - An edit of jobs or a change of policy commits with its row of the audit log.
//! - A write is validated, counted in the memory budget, and given room on the disk, before the
//!   engine sees it.
//! - A call that needs the indexes waits until a starting server has built them.
//! - A job that was taken or pushed, and never handed on, goes back with nothing counted.
//! - A call that fails or is dropped half-way commits none of its writes.
//! - When the client ends, the jobs that it holds are lost, and its unique keys are freed.
//!
//! Outside a transaction each call commits by itself. Inside one, writes gather in a `Draft`, and
//! only takes and touches act at once.
//!
//! What a front end *shows* is its own concern. It is given receipts with the jobs, and the users'
//! verifiers to check passwords with.

mod audit;
mod budget;
mod buffers;
mod databases;
mod draft;
mod edit;
mod edit_locks;
mod enqueue;
mod flows;
mod headings;
mod interrupt;
mod locks;
mod login;
mod messages;
mod policies;
mod read;
mod reader;
mod registry;
mod scan;
mod settle;
mod staging;
mod subscribe;
mod take;
#[cfg(test)]
mod tests;
mod transaction;
mod unique;
mod view;

pub use audit::Purpose;
pub(super) use budget::Budget;
pub use budget::MAX_TRANSACTION_BYTES;
pub use buffers::{BufferShare, Buffers, FREE_BUFFER_BYTES};
pub use edit::{Edits, JobChange};
pub(super) use edit_locks::EditLocks;
pub use enqueue::OnDuplicate;
pub use flows::FlowRow;
pub use interrupt::{Interrupt, deadline_after};
pub use locks::MAX_LOCKED_JOBS;
pub use login::{Credentials, Identity, Login, Proof};
pub use messages::{Ending, Message, MessageMetrics, Reading};
pub use policies::PolicyChanges;
pub use read::Extras;
pub use reader::JobReader;
pub use registry::ClientActivity;
pub(super) use registry::Registry;
pub use scan::JobScan;
pub use subscribe::{MAX_SUBSCRIBED_QUEUES, Mailbox, Push, Subscription, Worker};
pub use take::{TakeOptions, Taken, Unsent};
pub use transaction::Savepoint;
pub use view::View;

use super::engine::{Command, Commit, LOSSES_PER_SLICE, Reply, Settlement, Write};
use super::job::{JobId, Receipt};
use super::policy::{Policies, Role};
use super::runtime::Sender;
use super::{Error, Queue, Result, validate};
use budget::Share;
use enqueue::LastId;
use parking_lot::MutexGuard;
use registry::Registration;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;
use transaction::Transaction;

/// The engine is given this many keys or jobs at a time, so that it serves others in between.
const JOBS_PER_COMMAND: usize = 1000;

/// One user's connection to the queue. Its calls take effect in the order that they are made.
pub struct Client {
    queue: Arc<Queue>,
    attachment: Arc<Attachment>,
    registration: Arc<Registration>,
    login: Arc<Login>,
    users: watch::Receiver<Policies>,
    /// When the current request times out.
    deadline: Option<Instant>,
    lock_timeout: Option<Duration>,
    is_durable: bool,
    checks_json: bool,
    transaction: Transaction,
    /// Covers the draft, and the writes that the caller has gathered.
    share: Share,
    last_id: LastId,
}

/// The engine's knowledge of a client. It ends only when the client, its mailbox and its unsent
/// jobs have all been dropped, so those give their jobs back before the rest count as lost.
struct Attachment {
    sender: Sender,
    /// Whether the engine may be pushing jobs.
    is_subscribed: AtomicBool,
    /// It holds no more jobs than this.
    most_held: AtomicUsize,
}

impl Queue {
    /// Lets a client in, if its proof is good and there is room for it.
    pub fn connect(self: &Arc<Self>, credentials: Credentials) -> Result<(Client, Mailbox)> {
        let mut users = self.engine.users.clone();
        let known = users.borrow_and_update().clone();
        let identity = credentials.check(&known, self.may_trust)?;
        let (database, is_admin) = (identity.database_id, identity.is_server_admin_among(&known));
        let (id, registration) = self.clients.add(identity, is_admin)?;
        // On another thread, a change of users may have come too soon to find this client.
        if users.has_changed().unwrap_or(false) {
            self.clients.end_demoted(&known, &users.borrow().clone());
        }
        let sender = Sender { id, database, engine: self.engine.clone() };
        let events = sender.attach();
        let attachment =
            Arc::new(Attachment { sender, is_subscribed: false.into(), most_held: 0.into() });
        let mailbox = Mailbox::new(events, attachment.clone(), registration.interrupt.clone());
        let client = Client {
            queue: self.clone(),
            attachment,
            login: Arc::new(Login::new(&registration, known, self.clone())),
            registration,
            users,
            deadline: None,
            lock_timeout: None,
            is_durable: true,
            checks_json: true,
            transaction: Transaction::default(),
            share: Share::new(self.write_budget.clone()),
            last_id: LastId::None,
        };
        client.introduce();
        Ok((client, mailbox))
    }
}

impl Client {
    pub fn identity(&self) -> &Identity {
        &self.login.identity
    }

    /// For one more buffer that the front end keeps for this client.
    pub fn buffer_share(&self) -> BufferShare {
        self.queue.buffers.share()
    }

    /// What [`Queue::cancel`] must be given.
    pub fn secret(&self) -> i32 {
        self.registration.secret
    }

    /// What the list of clients shows of this one.
    pub fn activity(&self) -> MutexGuard<'_, ClientActivity> {
        self.registration.activity.lock()
    }

    /// As of the last change to any user.
    pub fn login(&mut self) -> &Arc<Login> {
        if self.users.has_changed().unwrap_or(false) {
            let users = self.users.borrow_and_update().clone();
            self.login = Arc::new(Login::new(&self.registration, users, self.queue.clone()));
        }
        &self.login
    }

    /// Whether a commit is confirmed only once it is on disk, as it is unless this is turned off.
    pub fn set_durable(&mut self, is_durable: bool) {
        self.is_durable = is_durable;
    }

    /// Promises that every payload, checkpoint and result is JSON, which spares parsing it again.
    pub fn vouch_for_json(&mut self) {
        self.checks_json = false;
    }

    fn check_json(&self, write: &Write) -> Result<()> {
        if self.checks_json { validate::json_of(write) } else { Ok(()) }
    }

    /// Each call makes this check itself. Making it first spares the work of preparing the call.
    pub fn require(&mut self, role: Role) -> Result<()> {
        if self.interrupt().is_ended() {
            return Err(Error::Stopped);
        }
        if self.login().roles.allows(role) { Ok(()) } else { Err(Error::Forbidden(role)) }
    }

    /// The same for a write. The commit checks that the user still has the role.
    pub fn require_to_write(&mut self, role: Role) -> Result<()> {
        self.require(role)?;
        self.transaction.roles_used = self.transaction.roles_used.with(role, true);
        self.require_read_write()
    }

    /// For what concerns the whole server: users, databases and backups.
    pub fn require_server_admin(&mut self) -> Result<()> {
        if self.interrupt().is_ended() {
            return Err(Error::Stopped);
        }
        if self.login().is_server_admin { Ok(()) } else { Err(Error::NotServerAdmin) }
    }

    /// The same for a write, which the commit checks again.
    pub fn require_server_admin_to_write(&mut self) -> Result<()> {
        self.require_server_admin()?;
        self.transaction.is_server_wide = true;
        self.require_read_write()
    }

    /// Jobs are pushed outside any transaction, so one that is read-only does not stop that.
    pub fn require_to_listen(&mut self) -> Result<()> {
        self.require(Role::Worker)?;
        if self.queue.is_read_only() { Err(Error::ReadOnlyServer) } else { Ok(()) }
    }

    fn require_read_write(&self) -> Result<()> {
        if self.queue.is_read_only() {
            return Err(Error::ReadOnlyServer);
        }
        if self.transaction.is_read_only { Err(Error::ReadOnly) } else { Ok(()) }
    }

    /// Waits, if the server has only just started, until it knows its jobs.
    async fn wait_for_restore(&self) -> Result<()> {
        if self.queue.engine.is_restored() {
            return Ok(());
        }
        Box::pin(self.interruptible(self.queue.engine.restored())).await.map_err(as_ended)
    }
}

/// A node that is out of touch refuses new clients. It has ended those that it had, and so this one.
fn as_ended(error: Error) -> Error {
    if matches!(error, Error::OutOfTouch) { Error::Stopped } else { error }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.queue.clients.remove(self.login.number);
    }
}

impl Attachment {
    /// Gives the first of `count` ids that no other job will have.
    async fn reserve_ids(&self, count: usize) -> Result<JobId> {
        match self.ask(Command::ReserveIds(count)).await? {
            Reply::FirstId(first) => Ok(first),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    /// Ends deliveries in a way that only the queue may, and waits for no reply.
    fn settle_all(&self, receipts: impl IntoIterator<Item = Receipt>, how: &Settlement) {
        let settle = |receipt| Write::Settle(receipt, how.clone());
        let writes: Vec<_> = receipts.into_iter().map(settle).collect();
        if !writes.is_empty() {
            self.tell(Command::Commit(Commit { writes, ..Commit::default() }));
        }
    }
}

impl std::ops::Deref for Attachment {
    type Target = Sender;

    fn deref(&self) -> &Sender {
        &self.sender
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if self.most_held.load(Relaxed) <= LOSSES_PER_SLICE {
            return self.tell(Command::Disconnect);
        }
        // Its jobs go back a slice at a time, so that the engine serves others in between.
        let sender = self.sender.clone();
        in_background(async move {
            while sender.ask_patiently(Command::LoseSome).await == Ok(Reply::Known(true)) {}
            sender.tell(Command::Disconnect);
        });
    }
}

/// For each pass of a loop over many jobs. Now and then it lets the event loop's other clients run.
async fn take_turns(index: usize) {
    if (index + 1).is_multiple_of(JOBS_PER_COMMAND) {
        tokio::task::yield_now().await;
    }
}

/// For work that would hold up the other clients of an event loop.
async fn off_loop<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::Stopped)?
}

/// For what a drop must do, and has to wait for. With no event loop left, the queue has gone too.
fn in_background(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(event_loop) = tokio::runtime::Handle::try_current() {
        event_loop.spawn(work);
    }
}
