//! Declaring, binding and dropping message queues. None of it conflicts with a rival: see
//! `engine::messages`.

use crate::queue::client::policies::limit_of;
use crate::queue::client::{Client, Extras, Purpose};
use crate::queue::engine::Write;
use crate::queue::policy::{Binding, MessageQueue, Policies, Policy, PolicyKey, Role};
use crate::queue::{Error, Result, runtime, validate};

impl Client {
    /// It does nothing if the queue has been declared.
    pub async fn declare_queue(
        &mut self,
        name: &str,
        is_unlogged: bool,
        purpose: &Purpose,
    ) -> Result<()> {
        self.require_to_declare()?;
        let view = self.view(Extras::default()).await?;
        let policies = view.policies()?;
        if policies.message_queue(name).is_some() {
            return Ok(());
        }
        // Its jobs would become messages, which any worker could then purge.
        let committed = view.committed_policies()?;
        let was_dropped = committed.message_queue(name).is_some_and(|it| it.name.as_str() == name);
        if !was_dropped && view.has_open_jobs(&name.into())? {
            self.require_to_write(Role::Operator).map_err(|_| Error::QueueInUse(name.into()))?;
        }
        let queue =
            MessageQueue { name: name.into(), created_at: runtime::now(), is_unlogged, sent: 0 };
        self.add(Policy::MessageQueue(queue.into()), &policies, purpose).await
    }

    /// Its messages are cancelled. `false` if there is no such queue.
    pub async fn drop_queue(&mut self, name: &str, purpose: &Purpose) -> Result<bool> {
        self.require_to_clear()?;
        self.remove(MessageQueue::key_of(name), purpose).await
    }

    /// It does nothing if the queue has this binding.
    pub async fn bind(&mut self, pattern: &str, queue: &str, purpose: &Purpose) -> Result<()> {
        self.require_to_declare()?;
        let (queue, view) = self.open(queue).await?;
        let binding = Binding { pattern: pattern.into(), queue, bound_at: runtime::now() };
        self.add(Policy::Binding(binding.into()), &view.policies()?, purpose).await
    }

    /// `false` if there is no such binding.
    pub async fn unbind(&mut self, pattern: &str, queue: &str, purpose: &Purpose) -> Result<bool> {
        self.require_to_declare()?;
        self.remove(Binding::key_of(pattern, queue), purpose).await
    }

    /// Both ends of a queue declare it before they use it.
    fn require_to_declare(&mut self) -> Result<()> {
        let is_worker = self.login().roles.allows(Role::Worker);
        self.require_to_write(if is_worker { Role::Worker } else { Role::Producer })
    }

    async fn add(&mut self, policy: Policy, known: &Policies, purpose: &Purpose) -> Result<()> {
        let (key, limit) = (policy.key(), limit_of(policy.key().kind));
        if known.get(&key).is_some() {
            return Ok(());
        }
        if known.of_kind(key.kind).nth(limit - 1).is_some() {
            return Err(Error::TooManyPolicies { kind: key.kind, limit });
        }
        validate::policy(&policy, runtime::now())?;
        self.write_unchecked(key, Some(policy), purpose).await
    }

    async fn remove(&mut self, key: PolicyKey, purpose: &Purpose) -> Result<bool> {
        let exists = self.policies().await?.get(&key).is_some();
        if exists {
            self.write_unchecked(key, None, purpose).await?;
        }
        Ok(exists)
    }

    async fn write_unchecked(
        &mut self,
        key: PolicyKey,
        policy: Option<Policy>,
        purpose: &Purpose,
    ) -> Result<()> {
        let (audit, now) = (self.login.audit(purpose, 1, false), runtime::now());
        let call = self.start_call();
        call.client.draft(Write::SetPolicy(key, policy), None, now)?;
        call.client.draft(audit, None, now)?;
        call.finish().await
    }
}
