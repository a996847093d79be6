//! What is settled between opening the store and serving it.

use super::Config;
use crate::policy::{Kind, Policy, Role, Roles, User, Verifier};
use crate::runtime;
use crate::store::{self, AsOwner, Batch, Opened, Options};
use crate::upgrade;
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

/// A node's first admin has to go through the cluster's log, so it is given back and not saved.
pub fn open(config: &Config, address: SocketAddr) -> Result<(Opened, Option<Policy>)> {
    let options = Options {
        memory_bytes: config.store_memory_bytes,
        reserve_bytes: config.disk_reserve_bytes,
    };
    upgrade::directory(&config.data_dir)?;
    let mut store = store::open(&config.data_dir, runtime::now(), options)?;
    match prepare(&mut store, config, address) {
        Ok(first_admin) => Ok((store, first_admin)),
        Err(cause) => store.writer.close().map_err(Into::into).and(Err(cause)),
    }
}

fn prepare(store: &mut Opened, config: &Config, address: SocketAddr) -> Result<Option<Policy>> {
    ensure!(
        config.cluster.is_some() || !store.writer.is_node(),
        "{} belongs to a node of a cluster; give its --node-id and --peer-listen, or see `jobwire cluster detach`",
        config.data_dir.display()
    );
    let mut first_admin = None;
    match &config.first_admin {
        Some(_) if store.flow.policies.has_users() => {
            tracing::info!("there are users already, so the first admin's password is not used");
        }
        Some((name, password)) if config.cluster.is_some() => {
            first_admin = Some(user(store, name, password, true)?);
        }
        Some((name, password)) => {
            save_user(store, name, password, true)?;
            tracing::info!("created the admin {name:?}");
        }
        None => {}
    }
    // A node may have its users only in its log so far. It trusts no client for want of them.
    ensure!(
        store.writer.is_node()
            || address.ip().is_loopback()
            || config.trust_network
            || first_admin.is_some()
            || store.flow.policies.has_users(),
        "there are no users, so anyone who can reach {address} could read and change every job; \
         set JOBWIRE_PASSWORD to create an admin, or pass --trust-network"
    );
    for policy in store.flow.policies.of_kind(Kind::Cron) {
        let Policy::Cron(cron) = policy else { continue };
        if let Err(cause) = cron.schedule.next_after(runtime::now()) {
            tracing::error!("the cron {:?} will not run: {cause}; is tzdata installed?", cron.name);
        }
    }
    Ok(first_admin)
}

/// For the tools, which work on a stopped server's directory.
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
    event_loop.block_on(crate::cluster::detach(store))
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
        let policies = &store.flow.policies;
        if !is_admin && policies.user(name).is_none() {
            let known = policies.users().map(|user| format!("{:?}", user.name)).join(", ");
            bail!("there is no user {name:?} among [{known}]; --admin creates one");
        }
        save_user(store, name, &password()?, is_admin)
    };
    let saved = save(&mut store);
    store.writer.close().map_err(Into::into).and(saved)
}

fn user(store: &Opened, name: &str, password: &str, is_admin: bool) -> Result<Policy> {
    ensure!(
        User::is_fit_name(name),
        "{name:?} cannot name a user: it is a role, reserved, or over 63 bytes"
    );
    ensure!(!password.is_empty(), "the password is empty");
    let verifier = Some(Verifier::of(password).context("the SCRAM-SHA-256 verifier is malformed")?);
    let old = store.flow.policies.user(name);
    let (created_at, roles) =
        old.map_or((runtime::now(), Roles::default()), |old| (old.created_at, old.roles));
    let roles = if is_admin { roles.with(Role::Admin, true) } else { roles };
    Ok(Policy::User(Arc::new(User { name: name.into(), created_at, verifier, roles })))
}

fn save_user(store: &mut Opened, name: &str, password: &str, is_admin: bool) -> Result<()> {
    let user = user(store, name, password, is_admin)?;
    store.writer.commit(&Batch::of_policy(user.clone()))?;
    store.flow.policies.set(user.key(), Some(user));
    Ok(())
}
