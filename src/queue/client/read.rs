//! Reading: which commit a client sees, and how it gets there.

use super::{Client, Purpose, View, Worker};
use crate::queue::engine::{Command, CommittedView, FrontQuery, Reply, ViewRequest, ViewUse};
use crate::queue::job::{BlobField, DatabaseId, JobId, JobRow, QueueName};
use crate::queue::policy::{Policies, Role};
use crate::queue::store::backup::Packer;
use crate::queue::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};

/// The engine reads this many jobs itself. That spares it a view, which makes it copy its sets.
const MAX_POINT_READS: usize = 8;

/// What a view has only if it is asked for, as each costs the engine some work.
#[derive(Clone, Default)]
pub struct Extras {
    pub workers: bool,
    /// For [`QueueCounts::oldest_ready_at`](crate::queue::QueueCounts).
    pub oldest_ready: bool,
    /// For [`View::first_jobs`].
    pub fronts: Vec<FrontQuery>,
}

impl Client {
    /// Everything as of a commit that includes all that has been confirmed, under the transaction's
    /// own writes. A repeatable transaction gets the same commit each time.
    pub async fn view(&mut self, extras: Extras) -> Result<View> {
        self.prepare_to_read().await?;
        // These are sent first, to share the view's commit.
        let workers = extras.workers.then(|| self.attachment.ask(Command::Workers));
        let oldest_ready = extras.oldest_ready.then(|| self.attachment.ask(Command::OldestReady));
        let mut view =
            View::committed(self.committed_view_with(extras.fronts).await?, &self.queue.engine);
        view.is_frozen = self.queue.is_read_only();
        view.may_audit = self.login.roles.allows(Role::Operator);
        view.own = self.transaction.draft.shadow().clone();
        for reply in workers.into_iter().chain(oldest_ready) {
            let reply = match reply.await? {
                Reply::Busy => self.attachment.ask_patiently(Command::OldestReady).await?,
                reply => reply,
            };
            match reply {
                Reply::Workers(workers) => view.workers = Worker::describe(workers)?,
                Reply::OldestReady(times) => view.oldest_ready = times,
                _ => return Err(Error::UNEXPECTED_REPLY),
            }
        }
        Ok(view)
    }

    /// Those that a view would have. Unlike a view, this does not wait while a large commit is applied.
    pub async fn policies(&mut self) -> Result<Policies> {
        if self.transaction.is_repeatable {
            return self.view(Extras::default()).await?.policies();
        }
        self.prepare_to_read().await?;
        let request = ViewRequest::new(self.login.database_id, ViewUse::Policies);
        let view = self.queue.engine.view(request).await?;
        Ok(self.transaction.draft.shadow().over(&view.index_state.policies))
    }

    /// How many ready jobs are urgent, in this queue or in each that has any.
    pub async fn count_urgent(
        &mut self,
        queue: Option<QueueName>,
    ) -> Result<BTreeMap<QueueName, u64>> {
        self.prepare_to_read().await?;
        match self.attachment.ask_patiently(Command::CountUrgent(queue)).await? {
            Reply::Counts(counts) => Ok(counts),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    /// A view of only these jobs, with these long fields, which is much cheaper and reads no disk
    /// afterwards. `None` if it takes a whole view.
    pub async fn view_of(
        &mut self,
        ids: BTreeSet<JobId>,
        fields: Vec<BlobField>,
    ) -> Result<Option<View>> {
        self.prepare_to_read().await?;
        let own = &self.transaction.draft.shadow().jobs;
        if ids.len() > MAX_POINT_READS
            || self.transaction.is_repeatable
            || ids.iter().any(|id| own.contains_key(id))
            // The engine's replies go through a cluster's log, which is no place for payloads.
            || (!fields.is_empty() && self.queue.engine.is_clustered())
        {
            return Ok(None);
        }
        let rows = self.read_latest(ids.into_iter().collect(), fields).await?;
        Ok(Some(View::of_rows(rows, &self.queue.engine)))
    }

    /// Gives a function, for another thread, that yields a backup's bytes in parts. It has all that
    /// is committed, in every database, and the users too.
    pub async fn backup(
        &mut self,
        purpose: &Purpose,
    ) -> Result<impl FnOnce() -> Result<BackupParts> + Send + use<>> {
        self.require_server_admin()?;
        // A starting server has yet to find out whether its data is whole.
        self.wait_for_restore().await?;
        // It is recorded first, so that it holds its own row, and shows even if it is cut short.
        self.login.audit_at_once(purpose, 0, true)?.await?;
        let engine = self.queue.engine.clone();
        let snapshot = self
            .interruptible(engine.view(ViewRequest::new(DatabaseId::DEFAULT, ViewUse::Backup)))
            .await?
            .snapshot;
        Ok(move || {
            let (entries, mut packer) =
                (snapshot.dump().map_err(|fault| engine.fail(fault))?, Packer::default());
            let parts = entries.map(move |entry| match entry {
                Ok(entry) => Ok(packer.pack(&entry)),
                Err(fault) => Err(engine.fail(fault)),
            });
            Ok(Box::new(parts) as BackupParts)
        })
    }

    /// Committed jobs as they are now, even in a repeatable transaction.
    pub(super) async fn read_latest(
        &self,
        ids: Vec<JobId>,
        fields: Vec<BlobField>,
    ) -> Result<Vec<JobRow>> {
        self.wait_for_restore().await?;
        match self.attachment.ask(Command::Read(ids, fields)).await? {
            Reply::Rows(rows) => Ok(rows),
            _ => Err(Error::UNEXPECTED_REPLY),
        }
    }

    pub(super) async fn committed_view(&mut self) -> Result<CommittedView> {
        self.committed_view_with(Vec::new()).await
    }

    async fn committed_view_with(&mut self, fronts: Vec<FrontQuery>) -> Result<CommittedView> {
        if let Some(view) = &self.transaction.view {
            return Ok(view.clone());
        }
        let view =
            self.queue.engine.view(ViewRequest { fronts, ..self.login.database_id.into() }).await?;
        if self.transaction.is_repeatable {
            self.transaction.view = Some(view.clone());
        }
        Ok(view)
    }

    async fn prepare_to_read(&mut self) -> Result<()> {
        self.require(Role::Reader)?;
        self.transaction.has_read = true;
        self.number_draft().await?;
        self.wait_for_restore().await
    }
}

type BackupParts = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;
