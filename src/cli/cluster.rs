//! `jobwire cluster`, and the flags that make a server a node.

use super::flags::{address, peer_timeout};
use crate::queue::{self, ClusterConfig, MemberChange, NodeId, PeerFiles, Report, Security};
use crate::tools::remote;
use crate::tools::terminal::printable;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct NodeFlags {
    /// Run as this node of a cluster, from 1 to 2000. No id is ever used again
    #[arg(long, env = "JOBWIRE_NODE_ID", value_name = "ID", requires = "peer_listen", value_parser = clap::value_parser!(u64).range(1..=2000))]
    node_id: Option<NodeId>,

    /// The address to accept other nodes on
    #[arg(long, env = "JOBWIRE_PEER_LISTEN", value_name = "HOST:PORT", requires = "node_id", value_parser = address)]
    peer_listen: Option<String>,

    /// The nodes that found the cluster, this one too. Without it, a new node waits to be added
    #[arg(long, env = "JOBWIRE_PEERS", value_name = "ID=HOST:PORT", value_delimiter = ',', requires = "node_id", value_parser = peer)]
    peers: Vec<(NodeId, String)>,

    /// How long a node may be out of touch before its sessions end. Give all nodes the same
    #[arg(long, env = "JOBWIRE_PEER_TIMEOUT", value_name = "DURATION", default_value = "4s", value_parser = peer_timeout)]
    peer_timeout: Duration,

    #[command(flatten)]
    tls: PeerTls,
}

#[derive(clap::Args)]
struct PeerTls {
    /// A certificate from the cluster's authority, in PEM. A node's must name its host. SIGHUP reloads it
    #[arg(long, env = "JOBWIRE_PEER_CERT", value_name = "FILE", global = true)]
    peer_cert: Option<PathBuf>,

    /// Its private key
    #[arg(long, env = "JOBWIRE_PEER_KEY", value_name = "FILE", global = true)]
    peer_key: Option<PathBuf>,

    /// The cluster's authority. Whoever has a certificate from it can do anything
    #[arg(long, env = "JOBWIRE_PEER_CA", value_name = "FILE", global = true)]
    peer_ca: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jobwire cluster status --peer 127.0.0.1:7501
  jobwire cluster add 4 127.0.0.1:7504 --peer 127.0.0.1:7501")]
pub struct Options {
    #[command(subcommand)]
    action: Action,

    /// The --peer-listen address of any node
    #[arg(long, env = "JOBWIRE_PEER", value_name = "HOST:PORT", global = true, value_parser = address)]
    peer: Option<String>,

    #[command(flatten)]
    tls: PeerTls,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the nodes, with their roles and how far behind they are
    Status,
    /// Add a running node with an empty directory, as a learner
    Add {
        id: NodeId,
        #[arg(value_parser = address)]
        address: String,
    },
    /// Give a vote to a learner that has caught up
    Promote { id: NodeId },
    /// Remove a node, which then exits
    Remove { id: NodeId },
    /// Tell the cluster where a node has moved to
    SetAddr {
        id: NodeId,
        #[arg(value_parser = address)]
        address: String,
    },
    /// Make a stopped node's directory a single server's, once its cluster is lost for good
    Detach {
        #[arg(long, env = "JOBWIRE_DATA_DIR", value_name = "DIR")]
        data_dir: PathBuf,
    },
}

fn peer(text: &str) -> Result<(NodeId, String), String> {
    let (id, rest) = text.trim().split_once('=').ok_or("give ID=HOST:PORT")?;
    Ok((id.parse().map_err(|_| "a node's id is a number")?, address(rest)?))
}

impl PeerTls {
    fn files(self) -> Result<Option<PeerFiles>> {
        match (self.peer_cert, self.peer_key, self.peer_ca) {
            (Some(cert), Some(key), Some(ca)) => Ok(Some(PeerFiles { cert, key, ca })),
            (None, None, None) => Ok(None),
            _ => anyhow::bail!("give all of --peer-cert, --peer-key and --peer-ca, or none"),
        }
    }
}

impl NodeFlags {
    /// `None` for a single server.
    pub fn config(self) -> Result<Option<ClusterConfig>> {
        ensure!(self.peers.iter().map(|(id, _)| id).all_unique(), "--peers lists an id twice");
        let files = self.tls.files()?;
        let Some((node, listen)) = self.node_id.zip(self.peer_listen) else { return Ok(None) };
        let security = Security::new(files.as_ref())?;
        let peers = self.peers.into_iter().collect();
        Ok(Some(ClusterConfig { node, listen, peers, timeout: self.peer_timeout, security }))
    }
}

pub fn run(options: Options) -> Result<()> {
    let change = match options.action {
        Action::Detach { data_dir } => return queue::offline::detach(&data_dir),
        Action::Status => None,
        Action::Add { id, address } => Some(MemberChange::Add(id, address)),
        Action::Promote { id } => Some(MemberChange::Promote(id)),
        Action::Remove { id } => Some(MemberChange::Remove(id)),
        Action::SetAddr { id, address } => Some(MemberChange::SetAddress(id, address)),
    };
    let security = Security::new(options.tls.files()?.as_ref())?;
    let peer = options.peer.context("give --peer, with the peer address of any node")?;
    print(&remote::event_loop()?.block_on(queue::administer(&security, &peer, change))?);
    Ok(())
}

fn print(report: &Report) {
    if report.nodes.iter().all(|node| node.role != "leader") {
        let (term, entry) = report.log_end;
        eprintln!(
            "node {} knows of no leader; its log ends in term {term}, at entry {entry}",
            report.id
        );
    }
    println!("{:>4}  {:8}  {:7}  {:>8}  ADDRESS", "NODE", "ROLE", "ANSWERS", "LAG");
    for node in &report.nodes {
        let (lag, answers) = node.progress.map_or(("?".into(), "?"), |(lag, answers)| {
            (lag.to_string(), if answers { "yes" } else { "no" })
        });
        let role = printable(&node.role);
        let address = printable(&node.address);
        println!("{:>4}  {role:8}  {answers:7}  {lag:>8}  {address}", node.id);
    }
    for node in report.nodes.iter().filter(|it| it.role != "learner") {
        if node.is_voting == Some(false) {
            eprintln!("node {} runs from an older copy of its directory, and has no vote", node.id);
        }
    }
}
