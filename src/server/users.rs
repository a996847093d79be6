//! Follows changes to users: logs them, and ends the sessions that they bar.

use crate::policy::{Policies, Role};
use crate::session::Registry;
use itertools::Itertools;
use std::sync::Arc;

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

pub async fn end_demoted(
    mut users: tokio::sync::watch::Receiver<Policies>,
    registry: Arc<Registry>,
) {
    let mut before = users.borrow_and_update().clone();
    while users.changed().await.is_ok() {
        let after = users.borrow_and_update().clone();
        registry.end_demoted(&before, &after);
        log_changes(&before, &after);
        before = after;
    }
}
