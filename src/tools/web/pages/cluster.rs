//! The server, and the nodes of its cluster.

use crate::tools::web::problem::Result;
use crate::tools::web::view::{format, parts};
use crate::tools::web::visit::{Answer, Page, Refresh, Visit};
use maud::html;

const SERVER: &str =
    "SELECT version(), jobwire_disk_bytes() AS size, jobwire_disk_spare_bytes() AS spare";

pub async fn show(visit: Visit) -> Result<Answer> {
    let nodes = visit.db.rows("SELECT * FROM cluster_nodes ORDER BY id").await?;
    let server = visit.db.rows(SERVER).await?;
    let gibibytes = |bytes: f64| format!("{} GiB", format::short(bytes / f64::from(1 << 30)));
    let body = html! {
        (parts::heading("Cluster", "The nodes, as the leader sees them", html! {}))
        section.card aria-label="Nodes" {
            @if nodes.is_empty() {
                (parts::empty("This is a single server", html! { "To outlast the loss of a machine, run three nodes. " code { "jobwire cluster --help" } " says how." }))
            } @else {
                table {
                    thead { tr { th { "Node" } th.state { "Role" } th.state { "State" } th.number.wide { "Votes" } th.number.wide { "Lag" } } }
                    tbody {
                        @for node in &nodes {
                            tr data-key=(node.text("id")) {
                                td { strong { "Node " (node.text("id")) } small { (node.text("address")) } }
                                td { (parts::badge(node.text("role"))) }
                                td {
                                    (parts::badge(match node.get("answering") { Some("t") => "answering", Some(_) => "silent", None => "unknown" }))
                                    @if node.get("rolled_back_at").is_some() { small.error { "ran from an older copy" } }
                                }
                                td.number.wide { (if node.is("voting") { "yes" } else { "no" }) }
                                td.number.wide { (node.get("lag").unwrap_or("–")) }
                            }
                        }
                    }
                }
            }
        }
        @for server in &server {
            section.card {
                div.card-head { h2 { "Server" } }
                dl {
                    dt { "Version" } dd { (server.text("version")) }
                    dt { "Disk" } dd { (gibibytes(server.float("spare"))) " free above the reserve, of " (gibibytes(server.float("size"))) }
                    dt { "Clock" } dd { (format::utc(visit.standing.now)) }
                }
            }
        }
    };
    Ok(Page::new("Cluster", Refresh::WhenIdle, body).into())
}
