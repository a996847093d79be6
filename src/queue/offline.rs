//! What the tools do with no server running: work on a data directory, and read or write backups.

pub use super::store::backup::{Entry, Packer};
pub use super::store::{AsOwner, Fault};
pub use super::upgrade::{inspect, unpack_backup};

use super::job::AuditRow;
use super::service::{save_user, user};
use super::store::{self, Opened, Options};
use super::{cluster, runtime, upgrade};
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use std::path::Path;

/// Loads a backup's entries into a directory that is empty, or does not exist.
pub fn restore(data_dir: &Path, entries: impl Iterator<Item = store::Result<Entry>>) -> Result<()> {
    let _as_owner = AsOwner::of(data_dir)?;
    upgrade::before_restore(data_dir)?;
    Ok(store::restore(data_dir, runtime::now(), entries)?)
}

fn open_stopped(data_dir: &Path) -> Result<(AsOwner, Opened)> {
    ensure!(store::exists_at(data_dir)?, "{} is not a jobwire data directory", data_dir.display());
    let as_owner = AsOwner::of(data_dir)?;
    upgrade::directory(data_dir)?;
    Ok((as_owner, store::open(data_dir, runtime::now(), Options::TOOL)?))
}

/// Makes a node's directory a single server's.
pub fn detach(data_dir: &Path) -> Result<()> {
    let (_as_owner, store) = open_stopped(data_dir)?;
    ensure!(store.writer.is_node(), "{} is not a node's directory", data_dir.display());
    let event_loop = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    event_loop.block_on(cluster::detach(store))
}

/// Sets a password while no server runs. `password` is asked for once the rest is known to be right.
pub fn reset_user(
    data_dir: &Path,
    name: &str,
    is_admin: bool,
    password: impl FnOnce() -> Result<String>,
) -> Result<()> {
    let (_as_owner, mut store) = open_stopped(data_dir)?;
    let save = |store: &mut Opened| {
        ensure!(!store.writer.is_node(), "a node's users are changed only through its cluster");
        let policies = &store.residents.default.policies;
        if !is_admin && policies.user(name).is_none() {
            let known = policies.users().map(|user| format!("{:?}", user.name)).join(", ");
            bail!("there is no user {name:?} among [{known}]; --admin creates one");
        }
        let user = user(policies, name, &password()?, is_admin)?;
        let audit = AuditRow {
            at: runtime::now(),
            user: None,
            address: None,
            application: "jobwire user".into(),
            command: if policies.user(name).is_some() { "ALTER USER" } else { "CREATE USER" }
                .into(),
            relation: None,
            statement: format!("jobwire user {name:?}{}", if is_admin { " --admin" } else { "" })
                .into(),
            rest_digest: None,
            statements: 1,
            rows: 1,
        };
        save_user(store, user, Some(audit))
    };
    let saved = save(&mut store);
    store.writer.close().map_err(Into::into).and(saved)
}
