//! Creating and dropping databases.

use super::{Client, Purpose};
use crate::queue::engine::{Command, Reply};
use crate::queue::job::DatabaseId;
use crate::queue::policy::{Database, Kind, Policy};
use crate::queue::runtime::Sender;
use crate::queue::{Error, Result};
use std::time::Duration;
use tokio::time::Instant;

/// A client that has just closed its connection may not have been noticed yet. PostgreSQL waits as long.
const MAX_WAIT_FOR_CLIENTS: Duration = Duration::from_secs(5);
const MAX_POLL_PERIOD: Duration = Duration::from_millis(100);

impl Client {
    pub async fn create_database(&mut self, name: &str, purpose: &Purpose) -> Result<()> {
        self.require_server_admin_to_write()?;
        if !(1..=Database::MAX_NAME_BYTES).contains(&name.len()) {
            return Err(Error::DatabaseName(name.into()));
        }
        let mut changes = self.policy_changes(Kind::Database).await?;
        if changes.after().database(name).is_some() {
            return Err(Error::DatabaseExists(name.into()));
        }
        let Reply::FirstId(id) = self.attachment.ask(Command::ReserveIds(1)).await? else {
            return Err(Error::UNEXPECTED_REPLY);
        };
        changes.put(Policy::Database(Database { id: DatabaseId(id.0), name: name.into() }))?;
        self.write_policies(&changes, purpose, 1).await
    }

    /// Its clients are ended. Unless `is_forced`, it is refused while it has any. Gives `false`,
    /// and records only that it was tried, if there is no such database.
    pub async fn drop_database(
        &mut self,
        name: &str,
        is_forced: bool,
        purpose: &Purpose,
    ) -> Result<bool> {
        self.require_server_admin_to_write()?;
        let mut changes = self.policy_changes(Kind::Database).await?;
        let Some(database) = changes.after().database(name) else {
            return self.write_policies(&changes, purpose, 0).await.map(|()| false);
        };
        if database.id == self.login.database_id {
            return Err(Error::DropsOwnDatabase);
        }
        if database.id == DatabaseId::DEFAULT {
            return Err(Error::DropsDefaultDatabase);
        }
        // One that the transaction itself has created has no client yet.
        let is_committed = self.login().users.database(name).as_ref() == Some(&database);
        if is_committed && !is_forced {
            let asker = Sender::of_server(&self.queue.engine, database.id);
            self.interruptible(wait_until_unused(asker, &database)).await?;
        }
        changes.remove(database.name);
        self.write_policies(&changes, purpose, 1).await.map(|()| true)
    }
}

async fn wait_until_unused(asker: Sender, database: &Database) -> Result<()> {
    let began = Instant::now();
    // The question is dismissed if a rival has dropped it. The commit then finds that out.
    while asker.ask(Command::IsInUse).await == Ok(Reply::Known(true)) {
        if began.elapsed() > MAX_WAIT_FOR_CLIENTS {
            return Err(Error::DatabaseInUse(database.name.clone()));
        }
        tokio::time::sleep(began.elapsed().min(MAX_POLL_PERIOD)).await;
    }
    Ok(())
}
