//! Users, outside any client: the first admin, a reset password, and what follows from a change.

use crate::queue::client::Registry;
use crate::queue::job::AuditRow;
use crate::queue::policy::{Database, Policies, Policy, Role, User, Verifier};
use crate::queue::runtime;
use crate::queue::store::{Batch, Opened};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::sync::Arc;
use tokio::sync::watch;

/// The user of this name, with a new password.
pub fn user(users: &Policies, name: &str, password: &str, is_admin: bool) -> Result<Policy> {
    let old = users.user(name);
    ensure!(
        old.is_some() || User::is_fit_name(name),
        "{name:?} cannot name a user: it is a role, reserved, or over 63 bytes"
    );
    ensure!(!password.is_empty(), "the password is empty");
    let mut user =
        old.map_or_else(|| User::new(name.into(), runtime::now()), |old| User::clone(old));
    user.verifier =
        Some(Verifier::of(password).context("the SCRAM-SHA-256 verifier is malformed")?);
    if is_admin {
        user.set_role(None, Role::Admin, true);
    }
    Ok(Policy::User(Arc::new(user)))
}

/// For a store that no engine is running on.
pub fn save_user(store: &mut Opened, user: Policy, audit: Option<AuditRow>) -> Result<()> {
    store.writer.commit(&Batch::of_policy(user.clone(), audit))?;
    store.residents.default.policies.set(user.key(), Some(user));
    Ok(())
}

fn log_changes(before: &Policies, after: &Policies) {
    for user in after.users().filter(|&user| before.user(&user.name) != Some(user)) {
        let roles =
            Role::ALL.into_iter().filter(|&role| user.roles.is_granted(role)).map(Role::name);
        tracing::info!("saved the user {:?}, with the roles {:?}", user.name, roles.collect_vec());
    }
    for user in before.users().filter(|user| after.user(&user.name).is_none()) {
        tracing::info!("dropped the user {:?}", user.name);
    }
    let is_in = |all: &Policies, one: &Database| all.database(&one.name).as_ref() == Some(one);
    for database in before.databases().filter(|database| !is_in(after, database)) {
        tracing::info!("dropped the database {:?}", database.name);
    }
    for database in after.databases().filter(|database| !is_in(before, database)) {
        tracing::info!("created the database {:?}", database.name);
    }
}

/// Logs each change, and ends the clients that it bars.
pub async fn follow_changes(mut users: watch::Receiver<Policies>, registry: Arc<Registry>) {
    let mut before = users.borrow_and_update().clone();
    while users.changed().await.is_ok() {
        let after = users.borrow_and_update().clone();
        registry.end_demoted(&before, &after);
        log_changes(&before, &after);
        before = after;
    }
}
