//! Asks a running cluster about its members, or to change them.

use super::peers::{Call, PeerConnection, Security};
use super::{MemberChange, Report};
use anyhow::{Context, Result};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Finds the leader through any node, and has it make the change, if there is one. Gives the leader's
/// report, or else that node's own.
pub async fn administer(
    security: &Security,
    peer: &str,
    change: Option<MemberChange>,
) -> Result<Report> {
    let own: Report = PeerConnection::new(security, peer, None).call(&Call::Hello, TIMEOUT).await?;
    let leader = own.nodes.iter().find(|it| Some(it.id) == own.leader);
    // A leader that has moved is not at the address that it lists.
    let address = leader.map(|it| if it.id == own.id { peer } else { &it.address });
    let mut connection = address.map(|address| PeerConnection::new(security, address, None));
    if let Some(change) = change {
        let connection = connection.as_mut().context("the cluster has no leader; try again")?;
        connection.call::<()>(&Call::ChangeMembers(change), TIMEOUT).await?;
    }
    let leaders_report = match &mut connection {
        Some(connection) => connection.call(&Call::Hello, Duration::from_secs(5)).await.ok(),
        None => None,
    };
    Ok(leaders_report.unwrap_or(own))
}
