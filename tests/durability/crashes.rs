//! `kill -9` and losses of power, under load, during a start, and while the store compacts.
//!
//! `ROUNDS` says how many there are, and `SEED` picks the load and the moments.

use crate::history::setting;
use crate::load::{BEANSTALKD, Load, Ports};
use crate::power::Disk;
use crate::support::{Server, jobwire, soon};
use crate::tools;
use fastrand::Rng;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Then the history is checked, and the next starts on an empty directory.
const ROUNDS_PER_HISTORY: u64 = 25;
/// The memory is small so that checkpoints come often.
const FLAGS: [&str; 3] = ["--memory=32MiB", "--write-memory=256MiB", BEANSTALKD];

#[derive(Debug, Default)]
struct Tally {
    under_load: u64,
    while_writing_tables: u64,
    while_starting: u64,
    confirmed_jobs: usize,
}

fn tables(data: &Path) -> BTreeSet<PathBuf> {
    let is_table = |file: &PathBuf| file.iter().any(|part| part == "tables");
    tools::files(&data.join("state")).into_iter().filter(is_table).collect()
}

/// Returns at a random moment, or soon after a checkpoint or a compaction has begun a table.
async fn moment(load: &Load, data: &Path, random: &mut Rng, tally: &mut Tally) {
    // Each start makes a checkpoint, which would otherwise get nearly all the kills.
    let mut events = random.u64(50..3000);
    if random.u8(..4) > 0 {
        load.progress(events / 4).await;
        events -= events / 4;
    }
    let before = tables(data);
    let table_begun = async {
        while tables(data).is_subset(&before) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        tokio::time::sleep(Duration::from_millis(random.u64(..60))).await;
    };
    tokio::select! {
        () = load.progress(events) => tally.under_load += 1,
        () = table_begun => tally.while_writing_tables += 1,
    }
}

fn kill_while_starting(mut command: Command, data: &Path, after: Duration) {
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--data-dir"])
        .arg(data)
        .stderr(Stdio::null());
    let mut process = command.spawn().unwrap();
    std::thread::sleep(after);
    process.kill().unwrap();
    assert_eq!(process.wait().unwrap().code(), None, "the server stopped by itself");
}

async fn one_history(seed: u64, rounds: u64, cuts_power: bool, tally: &mut Tally) {
    let (load, mut random, root) =
        (Load::new(seed, 400_000), Rng::with_seed(seed), tempfile::tempdir().unwrap());
    let mut disk = cuts_power.then(|| Disk::new(root.path()));
    let data = root.path().join("disk/data");
    let mut start_time = Duration::from_millis(30);
    for round in 0..rounds {
        let crash = |disk: &mut Option<Disk>, random: &mut Rng| {
            if let Some(disk) = disk {
                disk.cut_power(random);
            }
            load.history.borrow_mut().crash(cuts_power);
        };
        let command = |disk: &Option<Disk>| disk.as_ref().map_or_else(jobwire, Disk::command);
        if random.u8(..3) == 0 {
            kill_while_starting(command(&disk), &data, start_time.mul_f64(random.f64()));
            crash(&mut disk, &mut random);
            tally.while_starting += 1;
        }
        let started = Instant::now();
        let mut server = Server::start_in(&data, command(&disk), &FLAGS)
            .unwrap_or_else(|log| panic!("seed {seed}, round {round}: {log}"));
        start_time = started.elapsed();
        if round == 0 {
            Load::prepare(&server).await;
        }
        let ports = Ports::of(&server);
        let kill = async {
            soon(moment(&load, &data, &mut random, tally)).await;
            assert_eq!(server.stop("KILL").code(), None, "the server stopped by itself");
        };
        tokio::join!(load.run_both(&ports), kill);
        crash(&mut disk, &mut random);
    }
    let mut server = Server::start_in(&data, jobwire(), &[]).unwrap();
    eprintln!("checking the history of seed {seed}");
    tally.confirmed_jobs += load.audit(&server).await;
    server.stop("TERM");
    tools::run(&[&"check", &"--data-dir", &data]).unwrap();
}

async fn crash_again_and_again(cuts_power: bool) {
    let (rounds, first_seed, mut tally) =
        (setting("ROUNDS", 6), setting("SEED", 1), Tally::default());
    for (done, seed) in (0..rounds).step_by(ROUNDS_PER_HISTORY as usize).zip(first_seed..) {
        one_history(seed, ROUNDS_PER_HISTORY.min(rounds - done), cuts_power, &mut tally).await;
        println!("{tally:?}");
    }
    assert!(tally.confirmed_jobs > 0);
}

#[tokio::test]
async fn kill_9_loses_nothing() {
    crash_again_and_again(false).await;
}

#[tokio::test]
async fn power_loss_loses_nothing_that_was_synced() {
    crash_again_and_again(true).await;
}

#[tokio::test]
async fn a_statement_that_a_stop_turns_away_has_had_no_effect() {
    let (load, mut server) = (Load::new(1, 5000), Server::start_with(&[BEANSTALKD]));
    Load::prepare(&server).await;
    for _ in 0..6 {
        let (ports, stop) = (Ports::of(&server), async {
            load.progress(300).await;
            server.signal("TERM");
        });
        soon(async { tokio::join!(load.run_both(&ports), stop) }).await;
        assert!(server.stop("TERM").success());
        load.history.borrow_mut().crash(false);
        server.start_again();
    }
    assert!(load.audit(&server).await > 0);
}

#[tokio::test]
async fn a_commit_that_asks_for_no_sync_gets_one_soon() {
    let root = tempfile::tempdir().unwrap();
    let (mut disk, data) = (Disk::new(root.path()), root.path().join("disk/data"));
    let mark = || std::fs::read(data.join("wal/SYNCED")).unwrap();
    for round in 0..8 {
        let mut server = Server::start_in(&data, disk.command(), &[]).unwrap();
        let client = server.connect().await;
        assert_eq!(client.run("SELECT count(*) FROM jobs").await, (2 * round).to_string());
        client.enqueue(1).await;
        client.run("SET synchronous_commit = off").await;
        let before = mark();
        client.enqueue(1).await;
        soon(async {
            while mark() == before {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
        server.stop("KILL");
        disk.cut_power(&mut Rng::with_seed(round));
    }
}
