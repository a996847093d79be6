//! An operator, who makes the changes that bring about the wanted set of voters.

use super::address;
use crate::queue::cluster::peers::PeerConnection;
use crate::queue::cluster::{Call, MemberChange, NodeId, Report, Security};
use anyhow::{Context, Result};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

/// The voters that are wanted, and how far the operator has got.
#[derive(Default)]
pub struct Plan {
    pub voters: BTreeSet<NodeId>,
    pub is_pending: bool,
    pub changes: u64,
}

pub async fn run(plan: Rc<RefCell<Plan>>) -> turmoil::Result {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if plan.borrow().is_pending {
            let voters = plan.borrow().voters.clone();
            match step(&voters).await {
                Ok(true) => plan.borrow_mut().is_pending = false,
                Ok(false) => plan.borrow_mut().changes += 1,
                Err(cause) => tracing::info!("{cause:#}"),
            }
        }
    }
}

async fn call<T: crate::queue::format::Stored>(node: NodeId, call: Call) -> Result<T> {
    let mut connection = PeerConnection::new(&Security::new(None)?, &address(node), None);
    connection.call(&call, Duration::from_secs(5)).await
}

/// True if nothing was left to change.
async fn step(voters: &BTreeSet<NodeId>) -> Result<bool> {
    let anyone: Report = call(*fastrand::choice(voters).unwrap(), Call::Hello).await?;
    let leader = anyone.leader.context("there is no leader")?;
    let Report { nodes, .. } = call(leader, Call::Hello).await?;
    let missing = voters.iter().find(|&&id| nodes.iter().all(|it| it.id != id));
    let learner = nodes.iter().find(|it| it.role == "learner");
    let unwanted = nodes.iter().find(|it| !voters.contains(&it.id));
    let change = (unwanted.map(|it| MemberChange::Remove(it.id)))
        .or(missing.map(|&id| MemberChange::Add(id, address(id))))
        .or(learner.map(|it| MemberChange::Promote(it.id)));
    // A change that changes nothing shows that those before it are committed.
    let is_done = change.is_none();
    call::<()>(leader, Call::ChangeMembers(change.unwrap_or(MemberChange::Promote(leader))))
        .await?;
    Ok(is_done)
}
