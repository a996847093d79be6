//! The history checker, over a cluster whose nodes are killed, stopped and paused in turn.

use super::nodes::Cluster;
use crate::history::setting;
use crate::load::Load;
use crate::support::soon;
use crate::tools::contents;
use fastrand::Rng;
use std::cell::RefCell;
use std::time::Duration;

async fn strike(cluster: &RefCell<Cluster>, load: &Load, random: &mut Rng) {
    let victims = if random.u8(..6) == 0 { vec![1, 2, 3] } else { vec![random.u64(1..=3)] };
    let signal = ["KILL", "KILL", "TERM", "STOP"][random.usize(..4)];
    eprintln!("{signal} to {victims:?}");
    for &id in &victims {
        match signal {
            "STOP" => cluster.borrow().nodes[&id].signal(signal),
            _ => drop(cluster.borrow_mut().node(id).stop(signal)),
        }
    }
    tokio::time::sleep(Duration::from_millis(random.u64(..3500))).await;
    for &id in &victims {
        match signal {
            "STOP" => cluster.borrow().nodes[&id].signal("CONT"),
            _ => cluster.borrow_mut().node(id).start_again(),
        }
    }
    soon(load.progress(random.u64(200..1500))).await;
}

#[tokio::test]
async fn a_cluster_keeps_every_promise_through_kills_and_pauses() {
    let (first_seed, mut confirmed) = (setting("SEED", 1), 0);
    for seed in first_seed..first_seed + setting("ROUNDS", 1) {
        eprintln!("seed {seed}");
        let (load, mut random) = (Load::new(seed, 5000), Rng::with_seed(seed));
        let cluster = Cluster::of_three(&["--peer-timeout", "2s"]).await;
        Load::prepare(&cluster.nodes[&1]).await;
        let cluster = RefCell::new(cluster);
        let clients = async |id: u64| {
            loop {
                let url = cluster.borrow().nodes[&id].url();
                load.run(&url).await;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let faults = async {
            for _ in 0..5 {
                strike(&cluster, &load, &mut random).await;
            }
        };
        tokio::select! {
            _ = futures::future::join_all((1..=3).map(clients)) => {}
            () = faults => {}
        }
        // The audit needs its session to last.
        let mut cluster = cluster.into_inner();
        (1..=3).for_each(|id| _ = cluster.node(id).stop("KILL"));
        cluster.set_flags(&super::PATIENT);
        (1..=3).for_each(|id| cluster.start(id, &[]).unwrap());
        let clients = futures::future::join_all((1..=3).map(|id| cluster.connect(id))).await;
        confirmed += load.audit(&cluster.nodes[&1]).await;
        let expected = contents(&clients[0]).await.unwrap();
        for client in &clients[1..] {
            assert!(contents(client).await.unwrap() == expected, "the nodes differ");
        }
        cluster.check();
    }
    println!("{confirmed} confirmed jobs");
    assert!(confirmed > 0);
}
