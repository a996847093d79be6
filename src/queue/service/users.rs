//! Users, outside any client: the first admin, a reset password, and what follows from a change.

use crate::queue::client::Registry;
use crate::queue::policy::{Policies, Policy, Role, Roles, User, Verifier};
use crate::queue::runtime;
use crate::queue::store::{Batch, Opened};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::sync::Arc;
use tokio::sync::watch;

/// The user of this name, with a new password.
pub fn user(store: &Opened, name: &str, password: &str, is_admin: bool) -> Result<Policy> {
    ensure!(
        User::is_fit_name(name),
        "{name:?} cannot name a user: it is a role, reserved, or over 63 bytes"
    );
    ensure!(!password.is_empty(), "the password is empty");
    let verifier = Some(Verifier::of(password).context("the SCRAM-SHA-256 verifier is malformed")?);
    let old = store.resident.policies.user(name);
    let (created_at, roles) =
        old.map_or((runtime::now(), Roles::default()), |old| (old.created_at, old.roles));
    let roles = if is_admin { roles.with(Role::Admin, true) } else { roles };
    Ok(Policy::User(Arc::new(User { name: name.into(), created_at, verifier, roles })))
}

/// For a store that no engine is running on.
pub fn save_user(store: &mut Opened, name: &str, password: &str, is_admin: bool) -> Result<()> {
    let user = user(store, name, password, is_admin)?;
    store.writer.commit(&Batch::of_policy(user.clone()))?;
    store.resident.policies.set(user.key(), Some(user));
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
