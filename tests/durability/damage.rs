//! Harms each file of a data directory in each way. The server must then have all the data, or
//! stop and say why, at every start, and leave the harmed bytes where they can be found.
//!
//! `ROUNDS` repeats it at other places, and `EVENTS` and `LARGE_BYTES` make the directory larger.

use crate::history::setting;
use crate::load::Load;
use crate::support::{Client, Server, jobwire, soon};
use crate::tools::{self, contents, copy_tree, files};
use fastrand::Rng;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug)]
enum Harm {
    FlipBit,
    ZeroPage,
    Truncate,
    Delete,
}

/// Gives what the file then holds, without the zeros at its end.
fn harm(path: &Path, how: Harm, random: &mut Rng) -> Vec<u8> {
    let mut bytes = fs::read(path).unwrap();
    let at = random.usize(..trimmed(&bytes).len().max(1));
    match how {
        Harm::FlipBit => {
            bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << random.u8(..8))
        }
        Harm::ZeroPage => {
            bytes.iter_mut().skip(at / 4096 * 4096).take(4096).for_each(|byte| *byte = 0)
        }
        Harm::Truncate => bytes.truncate(at),
        Harm::Delete => return fs::remove_file(path).map(|()| Vec::new()).unwrap(),
    }
    fs::write(path, &bytes).unwrap();
    trimmed(&bytes).into()
}

fn trimmed(bytes: &[u8]) -> &[u8] {
    let pages = bytes
        .chunks(4096)
        .rposition(|page| *page != [0; 4096][..page.len()])
        .map_or(0, |last| last + 1);
    let start = &bytes[..bytes.len().min(pages * 4096)];
    &start[..start.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// A directory with tables and a log, whose rows stay as they are however much time passes.
async fn stopped_server(root: &Path, load: &Load, signal: &str) -> (PathBuf, String) {
    let [first, data, backup] = ["first", "data", "backup"].map(|name| root.join(name));
    for directory in [&first, &data] {
        let mut server = Server::start_in(directory, jobwire(), &[]).unwrap();
        if *directory == first {
            Load::prepare(&server).await;
        }
        load.run_for(&server.url(), setting("EVENTS", 600)).await;
        server.stop("TERM");
        load.history.borrow_mut().crash(false);
        server.start_again();
        let client = server.connect().await;
        client
            .eventually("SELECT count(*) FROM jobs WHERE status IN ('in_flight', 'retrying')", "0")
            .await;
        if *directory == first {
            tools::run(&[&"backup", &"--url", &server.url(), &backup]).unwrap();
            tools::run(&[&"restore", &"--data-dir", &data, &backup]).unwrap();
        } else {
            client.run("INSERT INTO queues (name, fair) VALUES ('last', true)").await;
            let expected = contents(&client).await.unwrap();
            server.stop(signal);
            return (data.clone(), expected);
        }
    }
    unreachable!()
}

/// Every row, or else the log of a server that has stopped.
async fn serve(data: &Path) -> Result<(Server, String), String> {
    let mut server = Server::start_in(data, jobwire(), &[])?;
    let read = async { contents(&Client::try_connect(&server.url()).await?).await };
    match soon(read).await {
        Ok(rows) => Ok((server, rows)),
        Err(_) => Err(server.failure()),
    }
}

/// Gives how it ended.
async fn judge(
    data: &Path,
    load: &Load,
    expected: &str,
    harmed: &[u8],
    is_audited: bool,
) -> &'static str {
    let is_named = |log: &str| log.contains("the data is damaged") || log.contains("has format");
    let report = is_audited.then(|| tools::run(&[&"check", &"--data-dir", &data]));
    let log = match serve(data).await {
        Ok((server, rows)) => {
            assert!(rows == expected, "the server serves other rows");
            // No row comes from an index, so the server stops only once it has to look there.
            if let Some(Err(report)) = report {
                assert!(is_named(&report), "{report}");
                return "whole until read";
            }
            if is_audited {
                load.fork().audit(&server).await;
            }
            return "whole";
        }
        Err(log) => log,
    };
    assert!(is_named(&log), "{log}");
    assert!(
        Server::start_in(data, jobwire(), &[]).is_err_and(|log| is_named(&log)),
        "a later start went on"
    );
    let holds_them = |file: &PathBuf| fs::read(data.join(file)).unwrap().starts_with(harmed);
    assert!(files(data).iter().any(holds_them), "the evidence is gone");

    let [salvage, heir] = ["salvage", "heir"].map(|name| data.with_file_name(name));
    let report = tools::run(&[&"check", &"--data-dir", &data, &"--salvage", &salvage]).unwrap_err();
    assert!(is_named(&report), "{report}");
    if !salvage.exists() {
        return "stopped";
    }
    tools::run(&[&"restore", &"--data-dir", &heir, &salvage]).unwrap();
    tools::run(&[&"check", &"--data-dir", &heir]).unwrap();
    "stopped, and salvaged"
}

#[tokio::test]
async fn a_damaged_directory_is_served_whole_or_not_at_all() {
    let (mut endings, first_seed) = (BTreeMap::new(), setting("SEED", 1));
    for seed in first_seed..first_seed + setting("ROUNDS", 1) {
        let (root, load, mut random) = (
            tempfile::tempdir().unwrap(),
            Load::new(seed, setting("LARGE_BYTES", 5000) as usize),
            Rng::with_seed(seed),
        );
        let (data, expected) =
            stopped_server(root.path(), &load, ["TERM", "KILL"][seed as usize % 2]).await;
        for (file, how) in files(&data).iter().cartesian_product([
            Harm::FlipBit,
            Harm::ZeroPage,
            Harm::Truncate,
            Harm::Delete,
        ]) {
            eprintln!("seed {seed}: {how:?} in {}", file.display());
            let trial = tempfile::tempdir().unwrap();
            let twin = trial.path().join("data");
            copy_tree(&data, &twin);
            let harmed = harm(&twin.join(file), how, &mut random);
            *endings
                .entry(judge(&twin, &load, &expected, &harmed, matches!(how, Harm::FlipBit)).await)
                .or_insert(0) += 1;
        }
    }
    println!("{endings:?}");
    assert!(
        ["whole", "stopped", "stopped, and salvaged"].iter().all(|it| endings.contains_key(it))
    );
}

#[tokio::test]
async fn a_salvage_loses_only_what_was_in_the_damaged_block() {
    let (server, root) = (Server::start(), tempfile::tempdir().unwrap());
    let [backup, data, heir] = ["backup", "data", "heir"].map(|name| root.path().join(name));
    server.connect().await.run("INSERT INTO jobs (type, payload) SELECT 't', to_jsonb(repeat(md5(n::text), 8)) FROM generate_series(1, 3000) n").await;
    tools::run(&[&"backup", &"--url", &server.url(), &backup]).unwrap();
    tools::run(&[&"restore", &"--data-dir", &data, &backup]).unwrap();
    let tables = files(&data).into_iter().filter(|file| file.iter().any(|part| part == "tables"));
    let table = tables.map(|file| data.join(file)).max_by_key(|it| it.metadata().unwrap().len());
    let table = table.unwrap();
    let mut bytes = fs::read(&table).unwrap();
    for place in [bytes.len() / 4, bytes.len() / 2] {
        bytes[place] ^= 1;
    }
    fs::write(&table, bytes).unwrap();

    tools::run(&[&"check", &"--data-dir", &data, &"--salvage", &backup]).unwrap_err();
    tools::run(&[&"restore", &"--data-dir", &heir, &backup]).unwrap();
    let server = Server::start_in(&heir, jobwire(), &[]).unwrap();
    let kept = "SELECT count(*) BETWEEN 2850 AND 2998, bool_and(payload #>> '{}' = repeat(md5(id::text), 8)) FROM jobs";
    assert_eq!(server.connect().await.run(kept).await, "t|t");
}

#[tokio::test]
async fn a_check_finds_a_flipped_bit_anywhere_in_a_table() {
    let (server, root) = (Server::start(), tempfile::tempdir().unwrap());
    let [backup, data] = ["backup", "data"].map(|name| root.path().join(name));
    server.connect().await.run("INSERT INTO jobs (type) VALUES ('t')").await;
    tools::run(&[&"backup", &"--url", &server.url(), &backup]).unwrap();
    tools::run(&[&"restore", &"--data-dir", &data, &backup]).unwrap();
    let tables = files(&data).into_iter().filter(|file| file.iter().any(|part| part == "tables"));
    let tables = tables.filter(|file| !file.to_string_lossy().contains("keyspaces/0/"));
    let tables = tables.map(|file| data.join(file)).collect_vec();
    assert!(!tables.is_empty());
    for table in tables {
        let whole = fs::read(&table).unwrap();
        // The filters and the indexes follow the data, and the rest describes the table.
        for place in (0..whole.len()).step_by(61).take(12) {
            let mut bytes = whole.clone();
            bytes[place] ^= 1;
            fs::write(&table, bytes).unwrap();
            let report = tools::run(&[&"check", &"--data-dir", &data]).unwrap_err();
            assert!(report.contains("damaged"), "byte {place} of {}: {report}", table.display());
        }
        fs::write(&table, whole).unwrap();
    }
    tools::run(&[&"check", &"--data-dir", &data]).unwrap();
}
