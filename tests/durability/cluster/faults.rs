//! The history checker, over real nodes that are killed, cut off, skewed, wiped and replaced.
//!
//! `ROUNDS` says how many histories there are, and `SEED` picks the first one's load and faults.

use super::nodes::{Cluster, PATIENT};
use super::proxy::{Flow, Proxies};
use crate::history::setting;
use crate::load::{Load, Ports};
use crate::power::Disk;
use crate::support::soon;
use crate::tools::contents;
use fastrand::Rng;
use itertools::{Itertools, iproduct};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    /// The node comes back with another time on its clock.
    Restart(&'static str),
    KillAll,
    Freeze,
    Partition,
    /// Nothing that the node sends arrives.
    Mute,
    /// Nothing that is sent to it arrives.
    Deafen,
    /// It can answer calls, but make none.
    BlockCalls,
    Wipe,
    Resize,
}

const FAULTS: [Fault; 10] = {
    use Fault::*;
    [
        Restart("KILL"),
        Restart("TERM"),
        KillAll,
        Freeze,
        Partition,
        Mute,
        Deafen,
        BlockCalls,
        Wipe,
        Resize,
    ]
};

struct Trial {
    cluster: Cluster,
    voters: Vec<u64>,
    random: Rng,
}

impl Trial {
    fn start(&mut self, id: u64, founders: &[u64]) {
        let (mut command, reach) = (self.cluster.hosted(id), 10_i64.pow(self.random.u32(..5)));
        command.env("SKEW_SECONDS", self.random.i64(-reach..reach).to_string());
        self.cluster.start_from(command, id, founders).unwrap();
    }

    async fn strike(&mut self, fault: Fault, ports: &RefCell<Vec<Ports>>) {
        let leader = self.cluster.members(self.voters[0]).await[0];
        let victim =
            if self.random.bool() { leader } else { *self.random.choice(&self.voters).unwrap() };
        let others = self.voters.iter().copied().filter(|&id| id != victim).collect_vec();
        eprintln!("{fault:?} of node {victim}, under node {leader}");
        let spell = tokio::time::sleep(Duration::from_millis(self.random.u64(300..4000)));
        match fault {
            Fault::Restart(_) | Fault::KillAll => {
                let (victims, signal) = match fault {
                    Fault::Restart(signal) => (vec![victim], signal),
                    _ => (self.voters.clone(), "KILL"),
                };
                for &id in &victims {
                    assert_ne!(
                        self.cluster.node(id).stop(signal).code(),
                        Some(1),
                        "node {id} had failed"
                    );
                }
                spell.await;
                victims.into_iter().for_each(|id| self.start(id, &[]));
            }
            Fault::Freeze => {
                self.cluster.nodes[&victim].signal("STOP");
                spell.await;
                self.cluster.nodes[&victim].signal("CONT");
            }
            Fault::Partition | Fault::Mute | Fault::Deafen | Fault::BlockCalls => {
                let count = if self.random.u8(..3) == 0 { 1 } else { others.len() };
                let links =
                    others[..count].iter().flat_map(|&other| [(victim, other), (other, victim)]);
                let flows = iproduct!(links, [false, true])
                    .map(|((caller, callee), is_answers)| Flow { caller, callee, is_answers });
                let is_paused =
                    |flow: &Flow| match (fault, (flow.caller == victim) != flow.is_answers) {
                        (Fault::Mute, is_sent) => is_sent,
                        (Fault::Deafen, is_sent) => !is_sent,
                        (Fault::BlockCalls, _) => flow.caller == victim,
                        _ => true,
                    };
                let paused = &self.cluster.proxies.as_ref().unwrap().paused;
                paused.send_replace(flows.filter(is_paused).collect());
                spell.await;
                paused.send_replace(Default::default());
            }
            Fault::Wipe => {
                self.cluster.node(victim).stop("KILL");
                std::fs::remove_dir_all(self.cluster.directory(victim)).unwrap();
                self.start(victim, &[]);
                spell.await;
                self.remove(victim).await;
                self.add().await;
            }
            Fault::Resize if self.voters.len() > 3 => self.remove(victim).await,
            Fault::Resize => {
                self.add().await;
                self.add().await;
            }
        }
        ports.replace(self.voters.iter().map(|id| Ports::of(&self.cluster.nodes[id])).collect());
    }

    async fn remove(&mut self, id: u64) {
        self.voters.retain(|&voter| voter != id);
        self.cluster.amend(self.voters[0], &format!("remove {id}")).await;
    }

    async fn add(&mut self) {
        let id = self.cluster.nodes.len() as u64 + 1;
        self.start(id, &[]);
        self.cluster.add_voter(self.voters[0], id).await;
        self.voters.push(id);
    }
}

/// Runs clients on three of the nodes, until `faults` ends.
async fn under_load(load: &Load, ports: &RefCell<Vec<Ports>>, faults: impl Future<Output = ()>) {
    let clients = async |place: usize| {
        loop {
            let node = ports.borrow().iter().rev().nth(place).unwrap().clone();
            load.run_both(&node).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        _ = futures::future::join_all((0..3).map(clients)) => {}
        () = faults => {}
    }
}

/// Checks the history, and that the voters agree. Gives how many jobs had to last.
async fn audit(mut cluster: Cluster, voters: &[u64], load: &Load) -> usize {
    // Its session has to last, and the clocks have to be past any that set a lease.
    cluster.set_flags(&PATIENT);
    for &id in voters {
        assert_eq!(cluster.node(id).stop("KILL").code(), None, "node {id} had stopped");
    }
    for &id in voters {
        let mut command = cluster.hosted(id);
        command.env("SKEW_SECONDS", "20000");
        cluster.start_from(command, id, &[]).unwrap();
    }
    cluster.nodes.retain(|id, _| voters.contains(id));
    let clients = futures::future::join_all(voters.iter().map(|&id| cluster.connect(id))).await;
    let confirmed = load.audit(&cluster.nodes[&voters[0]]).await;
    let expected = contents(&clients[0]).await.unwrap();
    for client in &clients[1..] {
        let found = contents(client).await.unwrap();
        assert_eq!(
            found
                .lines()
                .zip_longest(expected.lines())
                .find(|pair| pair.as_ref().both().is_none_or(|(a, b)| a != b)),
            None
        );
    }
    cluster.check();
    confirmed
}

/// A session can end at any time, on a busy machine.
async fn prepare(cluster: &Cluster) {
    let sql = Load::preparation() + " ON CONFLICT DO NOTHING";
    super::until(async || cluster.connect(1).await.batch_execute(&sql).await.ok()).await;
}

#[tokio::test]
async fn real_nodes_keep_every_promise_through_faults() {
    let (first_seed, mut confirmed) = (setting("SEED", 1), 0);
    let mut tally = BTreeMap::<_, u64>::new();
    for seed in first_seed..first_seed + setting("ROUNDS", 1) {
        eprintln!("seed {seed}");
        let (load, mut cluster) =
            (Load::new(seed, 5000), Cluster::empty(&["--peer-timeout", "2s"]));
        cluster.proxies = Some(Proxies::new());
        let mut trial = Trial { cluster, voters: vec![1, 2, 3], random: Rng::with_seed(seed) };
        (1..=3).for_each(|id| trial.start(id, &[1, 2, 3]));
        prepare(&trial.cluster).await;
        let ports = RefCell::new(trial.cluster.nodes.values().map(Ports::of).collect());
        let faults = async {
            for _ in 0..5 {
                soon(load.progress(trial.random.u64(200..1500))).await;
                let fault = trial.random.choice(FAULTS).unwrap();
                trial.strike(fault, &ports).await;
                *tally.entry(fault).or_default() += 1;
            }
            soon(load.progress(200)).await;
        };
        under_load(&load, &ports, faults).await;
        confirmed += audit(trial.cluster, &trial.voters, &load).await;
        println!("{confirmed} confirmed jobs, through {tally:?}");
    }
    assert!(confirmed > 0);
}

#[tokio::test]
async fn all_nodes_can_lose_their_power_at_once() {
    let seed = setting("SEED", 1);
    let (load, mut random, mut cluster) =
        (Load::new(seed, 5000), Rng::with_seed(seed), Cluster::empty(&PATIENT));
    let mut disks = [1, 2, 3].map(|id| {
        let root = cluster.root.path().join(id.to_string());
        std::fs::create_dir(&root).unwrap();
        Disk::new(&root)
    });
    for _ in 0..setting("ROUNDS", 2) {
        for (id, disk) in (1..).zip(&disks) {
            cluster.start_from(disk.command(), id, &[1, 2, 3]).unwrap();
        }
        prepare(&cluster).await;
        let ports = RefCell::new(cluster.nodes.values().map(Ports::of).collect());
        let cut = async {
            soon(load.progress(random.u64(200..1500))).await;
            cluster.nodes.values().for_each(|node| node.signal("STOP"));
            for node in cluster.nodes.values_mut() {
                assert_eq!(node.stop("KILL").code(), None, "a node had stopped");
            }
            // For the clients to hear what was sent.
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        under_load(&load, &ports, cut).await;
        disks.iter_mut().for_each(|disk| disk.cut_power(&mut random));
    }
    let confirmed = audit(cluster, &[1, 2, 3], &load).await;
    println!("{confirmed} confirmed jobs");
    assert!(confirmed > 0);
}
