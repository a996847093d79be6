//! What each format has stored, and the rows that it must give.
//!
//! All but the last were made by `format-1/script.sql`, and those of format 2 also by
//! `format-2/script.sql`. Together, a format's samples have every kind of record.
//!
//! | Sample | Holds |
//! |---|---|
//! | `format-1`, `format-2/single.tar.gz` | A stopped server's directory, and its backup. |
//! | `format-1`, `format-2/node.tar.gz` | A node whose store has applied none of its log. |
//! | `format-1/killed.tar.gz` | A killed server, and three killed nodes. The third lacks half the log, with a round of several pieces. |
//! | `format-2/killed.tar.gz` | What PGMQ, the relay and beanstalkd store, and increments of history, in a server that was killed as it applied a large commit. |

use crate::support::{Client, Server, jobwire};
use crate::tools::{self, contents, copy_tree};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The address at which the killed nodes know each other.
pub const KILLED_HOST: &str = "127.71.0.1";

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability").join(name)
}

/// Puts the sample's files in `root`.
pub fn unpack(name: &str, root: &Path) {
    if name == "format-1" {
        copy_tree(&path(name).join("."), root);
        // Git keeps no empty folder.
        fs::create_dir_all(root.join("node/store/tree/tables")).unwrap();
    } else {
        tar(Command::new("tar").args(["--no-same-owner", "-xzf"]).arg(path(name)), root);
    }
}

/// Does so only when `WRITE_SAMPLE` is set, which is allowed until the format is released.
pub fn write(name: &str, made: &Path) {
    if std::env::var_os("WRITE_SAMPLE").is_some() {
        let flags = ["--sparse", "--numeric-owner", "--exclude=BALLAST", "-czf"];
        tar(Command::new("tar").args(flags).arg(path(name)).arg("."), made);
    }
}

fn tar(command: &mut Command, folder: &Path) {
    assert!(command.current_dir(folder).status().unwrap().success());
}

/// Jobs fall due and history expires, so the server's clock starts where it stood for the sample.
pub fn on_that_day(root: &Path) -> Command {
    let mut command = jobwire();
    command.env("LD_PRELOAD", tools::library("clock", root));
    command
}

/// A sample takes under two seconds to make. A server would move a later delivery back to its own time.
pub fn just_afterwards(root: &Path) -> Command {
    let (mut command, step) = (on_that_day(root), root.join("step"));
    if !step.exists() {
        fs::write(&step, "2").unwrap();
    }
    command.env("STEP_FILE", step);
    command
}

/// `rows` is the file that has them.
pub async fn check_rows(client: &Client, rows: &Path) {
    let (found, expected) = (contents(client).await.unwrap(), fs::read_to_string(rows).unwrap());
    assert_eq!(found.get(..expected.len()).unwrap_or(&found), expected);
}

/// Checks the directory `data` in `root`, serves it, and changes it.
pub async fn check_directory(root: &Path, data: &str, rows: &str) -> Server {
    tools::run(&[&"check", &"--data-dir", &root.join(data)]).unwrap();
    let server = Server::start_in(&root.join(data), just_afterwards(root), &[]).unwrap();
    let client = server.connect_as("ada", "secret").await;
    check_rows(&client, &root.join(rows)).await;
    check_hidden_state(&client).await;
    server
}

/// The end of format 2's script, which has to be run in the database that it creates.
pub async fn fill_second_database(server: &Server) {
    let shop = Client::connect(&server.url_in("shop", "ada", "secret")).await;
    shop.run("INSERT INTO jobs (type, unique_key) VALUES ('elsewhere', 'kept')").await;
    shop.run("UPDATE jobs SET priority = 3").await;
}

pub async fn check_second_database(server: &Server) {
    let shop = Client::connect(&server.url_in("shop", "ada", "secret")).await;
    let rows = "SELECT type, priority, statement, datacl FROM jobs, audit_log, pg_database WHERE datname = 'shop'";
    assert_eq!(
        shop.run(rows).await,
        "elsewhere|3|UPDATE jobs SET priority = 3|{ada=operator/admin}"
    );
}

/// What no table shows: the unique keys, a spent rate, a lease's receipt, and the reserved ids.
pub async fn check_hidden_state(client: &Client) {
    let twin = "INSERT INTO jobs (type, unique_key) VALUES ('t', 'kept')";
    assert_eq!(client.sqlstate(twin).await, "23505");
    assert_eq!(client.run("SELECT id FROM jobs WHERE queue = 'paced' FOR TAKE").await, "");
    assert_eq!(client.run("SELECT ack(receipt) FROM jobs WHERE type = 'leased'").await, "t");
    let last: u64 = client.run("SELECT max(id) FROM jobs").await.parse().unwrap();
    let insert = format!("INSERT INTO jobs (type) VALUES ('t') RETURNING id > {last} + 90000");
    assert_eq!(client.run(&insert).await, "t");
}
