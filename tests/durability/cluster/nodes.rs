//! Real servers that form a cluster, on a loopback address of their own.

use super::proxy::{Proxies, source_address};
use crate::support::{Client, Server, jobwire, soon};
use crate::tools;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

/// So long that a busy machine does not end any session.
pub const PATIENT: [&str; 2] = ["--peer-timeout", "2min"];

pub struct Cluster {
    pub nodes: BTreeMap<u64, Server>,
    /// Set if the nodes are to reach each other through them.
    pub proxies: Option<Proxies>,
    pub host: String,
    pub flags: Vec<String>,
    pub root: TempDir,
}

impl Cluster {
    pub fn empty(flags: &[&str]) -> Self {
        let host = format!("127.{}", (0..3).map(|_| fastrand::u8(1..255)).join("."));
        let flags = flags.iter().map(|&flag| flag.into()).collect();
        Self { nodes: BTreeMap::new(), proxies: None, host, flags, root: TempDir::new().unwrap() }
    }

    pub async fn of_three(flags: &[&str]) -> Self {
        let mut cluster = Self::empty(flags);
        (1..=3).for_each(|id| cluster.start(id, &[1, 2, 3]).unwrap());
        for id in 1..=3 {
            cluster.connect(id).await;
        }
        cluster
    }

    /// For the nodes that start from now on.
    pub fn set_flags(&mut self, flags: &[&str]) {
        self.flags = flags.iter().map(|&flag| flag.into()).collect();
    }

    pub fn address(&self, id: u64) -> String {
        format!("{}:{}", self.host, 7500 + id)
    }

    pub fn directory(&self, id: u64) -> PathBuf {
        self.root.path().join(format!("{id}/disk/data"))
    }

    pub fn start(&mut self, id: u64, founders: &[u64]) -> Result<(), String> {
        self.start_from(jobwire(), id, founders)
    }

    /// The binary, under `host.c`.
    pub fn hosted(&self, id: u64) -> Command {
        let (library, mut command) = (self.root.path().join("host.so"), jobwire());
        if !library.exists() {
            tools::library("host", self.root.path());
        }
        command.env("LD_PRELOAD", library).env("SOURCE_ADDRESS", source_address(id));
        command
    }

    pub fn start_from(
        &mut self,
        command: Command,
        id: u64,
        founders: &[u64],
    ) -> Result<(), String> {
        let (mut flags, mut listen) = (self.flags.clone(), self.address(id));
        if let Some(proxies) = &self.proxies {
            listen = self.address(id + 100);
            if !self.nodes.contains_key(&id) {
                proxies.add(id, &self.address(id), listen.clone());
            }
        }
        flags.extend([format!("--node-id={id}"), format!("--peer-listen={listen}")]);
        flags.push(format!("--beanstalkd-listen={}:0", self.host));
        flags.extend(founders.iter().map(|&id| format!("--peers={id}={}", self.address(id))));
        let flags = flags.iter().map(String::as_str).collect_vec();
        self.nodes.insert(id, Server::start_in(&self.directory(id), command, &flags)?);
        Ok(())
    }

    pub fn node(&mut self, id: u64) -> &mut Server {
        self.nodes.get_mut(&id).unwrap()
    }

    /// Waits until the node serves.
    pub async fn connect(&self, id: u64) -> Client {
        until(async || Client::try_connect(&self.nodes[&id].url()).await.ok()).await
    }

    /// Runs `jobwire cluster` through a node, and gives what it prints.
    pub fn admin(&self, through: u64, words: &str) -> Result<String, String> {
        let mut command = jobwire();
        command.arg("cluster").args(words.split(' ')).args(["--peer", &self.address(through)]);
        let output =
            command.args(self.flags.iter().filter(|flag| flag.contains(".pem"))).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if output.status.success() { Ok(out) } else { Err(err) }
    }

    /// Repeats a change that is refused only for now, or whose answer was lost.
    pub async fn amend(&self, through: u64, words: &str) {
        let is_made = |cause: &String| {
            eprintln!("{cause}");
            cause.contains("has been used")
                || words.starts_with("remove") && cause.contains("is no node")
        };
        until(async || {
            self.admin(through, words).err().is_none_or(|cause| is_made(&cause)).then_some(())
        })
        .await;
    }

    /// The node must be running.
    pub async fn add_voter(&self, through: u64, id: u64) {
        self.amend(through, &format!("add {id} {}", self.address(id))).await;
        self.amend(through, &format!("promote {id}")).await;
    }

    /// The leader, and then the other two of three.
    pub async fn roles(&self, through: u64) -> [u64; 3] {
        self.members(through).await.try_into().unwrap()
    }

    /// The leader is first.
    pub async fn members(&self, through: u64) -> Vec<u64> {
        let status = async || self.admin(through, "status").ok().filter(|it| it.contains("leader"));
        let status = until(status).await;
        let rows = status.lines().skip(1).sorted_by_key(|line| !line.contains("leader"));
        rows.map(|line| line.split_whitespace().next().unwrap().parse().unwrap()).collect()
    }

    /// Stops every node, and checks its data.
    pub fn check(mut self) {
        for id in self.nodes.keys().copied().collect_vec() {
            self.node(id).stop("KILL");
            tools::run(&[&"check", &"--data-dir", &self.directory(id)]).unwrap();
        }
    }
}

pub async fn until<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match attempt().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}
