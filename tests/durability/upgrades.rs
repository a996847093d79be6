//! The upgrade from format 1, when it is cut short, has no room, or meets damage or an old node.
//!
//! It is cut short at one sync in every `STRIDE`. If `BEFORE_BIN` names a binary of format 1, that
//! makes the data, under a load of `EVENTS`, and is also asked to open what each cut has left.

use crate::cluster::nodes::{Cluster, PATIENT, until};
use crate::history::setting;
use crate::load::Load;
use crate::namespace::{self, small_disk};
use crate::power::Disk;
use crate::samples::{self, KILLED_HOST, check_directory, just_afterwards};
use crate::support::{Client, Server, jobwire};
use crate::tools::{copy_tree, files, run};
use fastrand::Rng;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

const KILLED: &str = "format-1/killed.tar.gz";

/// Gives false if the server got as far as to serve.
fn die_at_sync(disk: &Disk, data: &Path, sync: u64, flags: &[&str]) -> bool {
    let mut command = disk.command();
    command.env("DIE_AT_SYNC", sync.to_string());
    command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data).args(flags);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let log = std::io::BufRead::lines(std::io::BufReader::new(process.stderr.take().unwrap()));
    let log: Vec<_> = log.map(Result::unwrap).take_while(|it| !it.contains("is serving")).collect();
    let _ = process.kill();
    assert_eq!(process.wait().unwrap().code(), None, "{log:?}");
    disk.has_died()
}

/// Shows `check` a copy of `source` after each cut, with the directory `data` in it.
async fn cut_everywhere(
    source: &Path,
    (data, flags): (&str, &[&str]),
    stride: u64,
    check: impl AsyncFn(&Path),
) {
    let (mut random, mut cuts) = (Rng::with_seed(setting("SEED", 1)), 0);
    for sync in (1 + random.u64(..stride)..).step_by(stride as usize) {
        for cuts_power in [false, true] {
            let root = tempfile::tempdir().unwrap();
            let copy = root.path().join("disk");
            copy_tree(source, &copy);
            let mut disk = Disk::new(root.path());
            if !die_at_sync(&disk, &copy.join(data), sync, flags) {
                println!("{data} was whole after {cuts} kills and power cuts");
                return assert!(cuts > 4);
            }
            if cuts_power {
                disk.cut_power(&mut random);
            }
            eprintln!("sync {sync}, with the power cut: {cuts_power}");
            check(&copy).await;
            assert!(["store", "log", "SYNCED"].iter().all(|it| !copy.join(data).join(it).exists()));
            cuts += 1;
        }
    }
}

#[tokio::test]
async fn a_servers_upgrade_survives_a_kill_or_a_power_cut_at_any_sync() {
    let (source, stride) = (tempfile::tempdir().unwrap(), setting("STRIDE", 9));
    let Some(before) = std::env::var_os("BEFORE_BIN") else {
        samples::unpack("format-1", source.path());
        let check = async |root: &Path| drop(check_directory(root, "data", "rows.txt").await);
        return cut_everywhere(source.path(), ("data", &[]), stride, check).await;
    };
    let load = Load::new(setting("SEED", 1), 400_000);
    let flags = ["--memory=32MiB", "--write-memory=256MiB"];
    let data = source.path().join("data");
    let mut server = Server::start_in(&data, Command::new(&before), &flags).unwrap();
    Load::prepare(&server).await;
    let url = server.url();
    tokio::join!(load.run(&url), async {
        load.progress(setting("EVENTS", 3000)).await;
        server.stop("KILL");
    });
    load.history.borrow_mut().crash(false);
    let check = async |root: &Path| {
        let (data, twin) = (root.join("data"), root.join("twin"));
        copy_tree(&data, &twin);
        match Server::start_in(&twin, Command::new(&before), &[]) {
            Ok(old) => assert!(load.fork().audit(&old).await > 0),
            Err(log) => assert!(log.contains("has format \"jobwire data format 2\""), "{log}"),
        }
        assert!(load.fork().audit(&Server::start_in(&data, jobwire(), &[]).unwrap()).await > 0);
    };
    cut_everywhere(source.path(), ("data", &[]), stride, check).await;
}

#[tokio::test]
async fn a_nodes_upgrade_survives_a_kill_or_a_power_cut_at_any_sync() {
    let source = tempfile::tempdir().unwrap();
    samples::unpack("format-1", source.path());
    let check = async |root: &Path| {
        let mut detach = just_afterwards(root);
        detach.args(["cluster", "detach", "--data-dir"]).arg(root.join("node"));
        assert!(detach.status().unwrap().success());
        check_directory(root, "node", "node-rows.txt").await;
    };
    let node = ("node", &["--node-id=1", "--peer-listen=127.0.0.1:0"][..]);
    cut_everywhere(source.path(), node, setting("STRIDE", 9), check).await;
}

#[tokio::test]
async fn a_killed_cluster_of_format_1_goes_on_once_all_are_upgraded() {
    let mut cluster = Cluster::empty(&PATIENT);
    cluster.host = KILLED_HOST.into();
    let root = cluster.root.path().to_owned();
    samples::unpack(KILLED, &root);
    for id in 1..=3 {
        cluster.start_from(just_afterwards(&root), id, &[]).unwrap();
    }
    for id in 1..=3 {
        let url = cluster.nodes[&id].url_as("ada", "secret");
        let client = until(async || Client::try_connect(&url).await.ok()).await;
        samples::check_rows(&client, &root.join("node-rows.txt")).await;
        if id == 3 {
            samples::check_hidden_state(&client).await;
        }
    }
    assert!(!cluster.nodes[&3].log().contains("copying"), "it did not catch up from the log");
    cluster.check();
}

#[tokio::test]
async fn nodes_of_format_1_and_2_refuse_each_other_and_say_why() {
    const ADVICE: &str = "stop all, replace the binary, and start all";
    let mut cluster = Cluster::empty(&[]);
    let old_node = TcpListener::bind(cluster.address(2)).unwrap();
    cluster.start(1, &[1, 2]).unwrap();
    let mut called = old_node.accept().unwrap().0;
    called.write_all(b"jobwire peer protocol 1\n").unwrap();
    cluster.nodes[&1].logs(ADVICE).await;

    let (mut calling, mut heard) = (TcpStream::connect(cluster.address(1)).unwrap(), Vec::new());
    // A frame that holds `Hello`.
    calling.write_all(b"jobwire peer protocol 1\n\0\0\0\x03\x01\0\0").unwrap();
    calling.read_to_end(&mut heard).unwrap();
    let frame = &heard.strip_prefix(b"jobwire peer protocol 2\n").unwrap()[4..];
    let refusal: (u8, Result<(), String>) = postcard::from_bytes(frame).unwrap();
    assert!(matches!(refusal, (1, Err(text)) if text.ends_with(ADVICE)));
}

/// Every file of format 1, with its bytes.
fn image(data: &Path) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    files(data).into_iter().map(|file| (file.clone(), fs::read(data.join(file)).unwrap())).collect()
}

#[tokio::test]
async fn damage_stops_an_upgrade_with_nothing_changed_and_can_be_salvaged() {
    let root = tempfile::tempdir().unwrap();
    samples::unpack("format-1", root.path());
    let [data, salvage, heir] = ["data", "salvage", "heir"].map(|name| root.path().join(name));
    let journal = data.join("store/journal/00000000000000000004");
    let mut bytes = fs::read(&journal).unwrap();
    bytes[1000] ^= 1;
    fs::write(journal, bytes).unwrap();
    let before = image(&data);

    let log = Server::start_in(&data, jobwire(), &[]).err().unwrap();
    assert!(log.contains("was synced, but the store ends at"), "{log}");
    run(&[&"check", &"--data-dir", &data, &"--salvage", &salvage]).unwrap_err();
    assert!(image(&data) == before);
    assert!(
        run(&[&"restore", &"--data-dir", &heir, &salvage])
            .unwrap()
            .starts_with("restored 9 jobs\n")
    );
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn an_upgrade_that_has_no_room_changes_nothing() {
    if !namespace::is_inside() {
        return;
    }
    let root = small_disk("32m");
    samples::unpack("format-1", &root);
    let (data, hog) = (root.join("data"), root.join("hog"));
    let before = image(&data);
    fs::write(&hog, vec![1; 29 << 20]).unwrap();
    let log = Server::start_in(&data, jobwire(), &[]).err().unwrap();
    assert!(log.contains("no room for the upgrade from format 1, which needs 5 MiB"), "{log}");
    assert!(image(&data) == before);
    fs::remove_file(hog).unwrap();
    check_directory(&root, "data", "rows.txt").await;
}
