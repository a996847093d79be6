//! Changing policies: users, queue settings, strand rules and crons.

use super::{Client, Purpose};
use crate::queue::engine::Write;
use crate::queue::policy::{Kind, Policies, Policy, PolicyKey, Role, User};
use crate::queue::{Error, Result, runtime, validate};
use std::collections::BTreeSet;
use std::sync::Arc;

/// A new strand is tried against every rule, and each of the others costs memory.
pub(super) fn limit_of(kind: Kind) -> usize {
    match kind {
        Kind::StrandRule | Kind::Database | Kind::Bookmark => 1000,
        Kind::Queue | Kind::Type | Kind::Cron | Kind::MessageQueue | Kind::Binding => 100_000,
        Kind::User => 10_000,
    }
}

/// Changes to one kind of policy, which commit together.
pub struct PolicyChanges {
    kind: Kind,
    before: Policies,
    after: Policies,
    touched: BTreeSet<PolicyKey>,
    count: usize,
}

impl PolicyChanges {
    pub(super) fn new(kind: Kind, policies: Policies) -> Self {
        let count = policies.of_kind(kind).count();
        Self { kind, before: policies.clone(), after: policies, touched: BTreeSet::new(), count }
    }

    pub fn before(&self) -> &Policies {
        &self.before
    }

    pub fn after(&self) -> &Policies {
        &self.after
    }

    pub fn touched(&self) -> &BTreeSet<PolicyKey> {
        &self.touched
    }

    /// Adds it, or replaces the one of the same name.
    pub fn put(&mut self, policy: Policy) -> Result<()> {
        let (key, kind, limit) = (policy.key(), self.kind, limit_of(self.kind));
        if key.kind != kind {
            return Err(Error::Internal("a policy is of the wrong kind"));
        }
        validate::policy(&policy, runtime::now())?;
        if self.after.get(&key).is_none() {
            if kind == Kind::User && !User::is_fit_name(&key.name) {
                return Err(Error::UserName(key.name));
            }
            if self.count >= limit {
                return Err(Error::TooManyPolicies { kind, limit });
            }
            self.count += 1;
        }
        self.touched.insert(key.clone());
        self.after.set(key, Some(policy));
        Ok(())
    }

    pub fn remove(&mut self, name: Arc<str>) {
        let key = self.kind.key(name);
        if self.after.get(&key).is_some() {
            self.count -= 1;
        }
        self.touched.insert(key.clone());
        self.after.set(key, None);
    }

    /// An operator can pause and limit, but cannot have jobs kept for longer or shorter.
    fn role_needed(&self) -> Role {
        let retention = |policies: &Policies, key| match policies.get(key) {
            Some(Policy::Queue(queue)) => (queue.keep_completed, queue.keep_dead),
            _ => (None, None),
        };
        let keeps_retention = |key| retention(&self.before, key) == retention(&self.after, key);
        if self.touched.iter().all(keeps_retention) { self.kind.least_role() } else { Role::Admin }
    }

    /// Without any user the server would trust everyone, so one admin must remain, and one who can
    /// log in if any could. Gives that admin.
    fn remaining_admin(&self) -> Result<PolicyKey> {
        let could_log_in = best_admin(&self.before).is_some_and(|admin| admin.verifier.is_some());
        match best_admin(&self.after) {
            Some(admin) if admin.verifier.is_some() || !could_log_in => {
                Ok(Kind::User.key(admin.name.clone()))
            }
            _ => Err(Error::LastAdmin),
        }
    }
}

/// One who can log in, if any can.
fn best_admin(users: &Policies) -> Option<&Arc<User>> {
    users
        .users()
        .filter(|user| user.roles.is_granted(Role::Admin))
        .max_by_key(|user| user.verifier.is_some())
}

impl Client {
    /// Starts from the policies as the transaction sees them.
    pub async fn policy_changes(&mut self, kind: Kind) -> Result<PolicyChanges> {
        self.wait_for_restore().await?;
        let committed = match kind {
            Kind::User | Kind::Database => {
                self.queue.engine.await_users().await.map_err(super::as_ended)?;
                self.login().users.clone()
            }
            _ => {
                self.require(Role::Reader)?;
                self.committed_view().await?.index_state.policies.clone()
            }
        };
        Ok(PolicyChanges::new(kind, self.transaction.draft.shadow().over(&committed)))
    }

    /// Any user may set its own password. The commit fails if a rival has changed any of the same
    /// policies. `rows` is how many the front end says that it has changed.
    pub async fn change_policies(
        &mut self,
        changes: &PolicyChanges,
        purpose: &Purpose,
        rows: usize,
    ) -> Result<()> {
        match changes.kind {
            Kind::Database => return Err(Error::Internal("databases have calls of their own")),
            Kind::MessageQueue | Kind::Binding => {
                return Err(Error::Internal("message queues have calls of their own"));
            }
            Kind::User if self.is_own_password(changes) => self.require_read_write()?,
            Kind::User => self.require_server_admin_to_write()?,
            _ => self.require_to_write(changes.role_needed())?,
        }
        self.write_policies(changes, purpose, rows).await
    }

    /// The caller must have checked the user's roles.
    pub(super) async fn write_policies(
        &mut self,
        changes: &PolicyChanges,
        purpose: &Purpose,
        rows: usize,
    ) -> Result<()> {
        let audit = self.login.audit(purpose, rows, changes.kind.is_server_wide());
        let call = self.start_call();
        call.client.draft_policies(changes)?;
        // A bookmark moves with each batch of jobs, and enqueueing is not audited either.
        if changes.kind != Kind::Bookmark {
            call.client.draft(audit, None, runtime::now())?;
        }
        call.finish().await
    }

    fn is_own_password(&mut self, changes: &PolicyChanges) -> bool {
        let (login, PolicyChanges { before, after, touched, .. }) = (self.login(), changes);
        let (Some(old), Some(new)) = (before.user(&login.user), after.user(&login.user)) else {
            return false;
        };
        touched.iter().eq([&Kind::User.key(old.name.clone())])
            && login.account == Some(old.created_at)
            && (old.roles, &old.grants, old.created_at) == (new.roles, &new.grants, new.created_at)
            && new.verifier.is_some()
    }

    fn draft_policies(&mut self, changes: &PolicyChanges) -> Result<()> {
        if changes.kind == Kind::User && !changes.touched.is_empty() {
            if self.login.account.is_some() && changes.after.user(&self.login.user).is_none() {
                return Err(Error::DropsOwnUser);
            }
            // So two admins cannot drop each other.
            let admin = changes.remaining_admin()?;
            self.transaction.draft.depend_on(&admin, changes.before.get(&admin));
            if !changes.before.has_users() {
                *self.registration.first_user.lock() = changes.after.user(&admin.name).cloned();
            }
        }
        let now = runtime::now();
        for key in &changes.touched {
            self.transaction.draft.depend_on(key, changes.before.get(key));
            self.draft(Write::SetPolicy(key.clone(), changes.after.get(key).cloned()), None, now)?;
        }
        Ok(())
    }
}
