//! `jobwire work`.

use crate::support::{Server, jobwire, signal, soon};
use std::process::Child;
use std::time::Duration;
use tempfile::TempDir;

/// Runs a shell script for each job, in a directory of its own.
struct Worker(Child, TempDir);

/// Notes its start, and runs until the file `go` exists or the test has ended.
const WAITS: &str =
    "echo $JOBWIRE_JOB_ID >> started; while [ -e started -a ! -e go ]; do sleep 0.02; done";

impl Worker {
    fn start(server: &Server, flags: &[&str], script: &str) -> Self {
        let (directory, mut command) = (TempDir::new().unwrap(), jobwire());
        command.env("PATH", "/usr/bin:/bin").env("JOBWIRE_JOB_STRAND", "inherited");
        command.args(["work", "--url", &server.url()]).args(flags).args(["--", "sh", "-c", script]);
        command.stderr(std::fs::File::create(directory.path().join("log")).unwrap());
        Self(command.current_dir(&directory).spawn().unwrap(), directory)
    }

    fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.1.path().join(file)).unwrap_or_default()).into()
    }

    async fn writes(&self, file: &str, expected: &str) {
        soon(async {
            while self.read(file) != expected {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        })
        .await;
    }

    fn go(&self) {
        std::fs::write(self.1.path().join("go"), "").unwrap();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.go();
        let _ = self.0.kill();
        let _ = self.0.wait();
        // The harness shows this if the test fails. A command's output can be long.
        let log = self.read("log");
        eprint!("{}", &log[log.ceil_char_boundary(log.len().saturating_sub(2000))..]);
    }
}

#[tokio::test]
async fn the_command_gets_the_job_as_data_and_its_status_settles_it() {
    let server = Server::start();
    let client = server.connect().await;
    let (queue, insert) =
        ("a \"b\"; $(touch x)", "INSERT INTO jobs (queue, type, payload, backoff_base)");
    let rows =
        r#"($1, '`id`', '{"a":  1.0}', '1h'), ($1, 'bad', '2', '1h'), ('other', 't', '3', '1h')"#;
    client.execute(&format!("{insert} VALUES {rows}"), &[&queue]).await.unwrap();
    let script = r#"
        [ "$JOBWIRE_JOB_TYPE" = bad ] && { seq 100000 >&2; printf 'a\0\377\n' >&2; exit 3; }
        echo "$JOBWIRE_JOB_QUEUE|$JOBWIRE_JOB_TYPE|${JOBWIRE_JOB_STRAND-none}|$(cat)" > seen"#;
    let worker = Worker::start(&server, &["--queue", queue], script);
    client.eventually("SELECT status FROM jobs ORDER BY id", "completed\nretrying\nready").await;
    worker.writes("seen", &format!("{queue}|`id`|none|{{\"a\":  1.0}}\n")).await;
    let error = "SELECT error, length(backtrace) < 4096, right(backtrace, 7) FROM job_errors";
    assert_eq!(client.run(error).await, "a\u{fffd}\u{fffd}|t|\n100000");
    assert!(worker.read("log").contains("\n[2] 99999\n[2] 100000\n"));
}

#[tokio::test]
async fn the_command_knows_its_flow_and_reports_without_a_connection() {
    let server = Server::start();
    let client = server.connect().await;
    let types = "'{saves,buries,garbles,nests,killed}'::text[]";
    client
        .run(&format!("INSERT INTO jobs (flow, type, meta) SELECT 'f', unnest({types}), '[7]'"))
        .await;
    let script = format!(
        r#"report() {{ echo "$1" > "$JOBWIRE_REPORT"; }}
        case $JOBWIRE_JOB_STEP in
        saves) report '{{"progress": {{"page":
            2}}}}'; {WAITS}
            report "{{\"result\": [\"$JOBWIRE_JOB_FLOW\", $JOBWIRE_JOB_META, $(psql "$JOBWIRE_URL" -Atc 'SELECT 1')]}}";;
        buries) report '{{"bury": true}}'; printf 'Traceback\nKeyError: 1\n' >&2; exit 1;;
        garbles) report '{{"reslut": 1}}';;
        nests) report '{{"result": {}{}}}';;
        killed) echo starting >&2; kill -9 $$;;
        esac"#,
        "[".repeat(300),
        "]".repeat(300),
    );
    let worker = Worker::start(&server, &[], &script);
    client.eventually("SELECT checkpoint -> 'page' FROM jobs WHERE id = 1", "2").await;
    worker.go();
    let endings = "SELECT status, coalesce(result::text, left(error, 22)), backtrace FROM jobs \
        LEFT JOIN job_errors ON job_id = id ORDER BY id";
    let expected = [
        r#"completed|["f", [7], 1]|NULL"#,
        "dead|KeyError: 1|Traceback",
        "retrying|what the command wrote|NULL",
        "retrying|its result was refused|NULL",
        "retrying|signal: 9 (SIGKILL)|starting",
    ];
    client.eventually(endings, &expected.join("\n")).await;
}

#[tokio::test]
async fn a_cancelled_job_has_its_whole_process_group_stopped() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(2).await;
    // The lock is held by a grandchild that ignores SIGTERM.
    let script =
        format!("trap 'echo term > heard' TERM; (trap '' TERM; flock lock sh -c '{WAITS}') & wait");
    let worker = Worker::start(&server, &["--kill-after", "1s"], &script);
    worker.writes("started", "1\n").await;
    client.run("UPDATE jobs SET status = 'cancelled' WHERE id = 1").await;
    worker.writes("heard", "term\n").await;
    worker.writes("started", "1\n2\n").await;
}

#[tokio::test]
async fn one_signal_lets_running_jobs_finish_and_a_second_gives_them_back() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(3).await;
    let outcome = "SELECT status, attempts + losses, count(*) FROM jobs GROUP BY 1, 2 ORDER BY 1";
    for (signals, expected) in [(2, "ready|0|3"), (1, "completed|0|2\nready|0|1")] {
        let mut worker =
            Worker::start(&server, &["--concurrency", "2"], &WAITS.replace("$JOBWIRE_JOB_ID", ""));
        worker.writes("started", "\n\n").await;
        signal(&worker.0, "TERM");
        client.eventually("SELECT prefetch FROM workers", "0").await;
        if signals == 2 {
            signal(&worker.0, "INT")
        } else {
            worker.go()
        }
        assert!(worker.0.wait().unwrap().success());
        assert_eq!(client.run(outcome).await, expected);
    }
}

#[tokio::test]
async fn an_old_process_never_settles_a_new_delivery() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(1).await;
    let script = format!("flock -n lock sh -c '{WAITS}'");
    let worker = Worker::start(&server, &["--concurrency", "2"], &script);
    worker.writes("started", "1\n").await;
    assert_eq!(client.run("SELECT pg_terminate_backend(pid) FROM workers").await, "t");
    // The second process gets the lock only if the first has gone.
    worker.writes("started", "1\n1\n").await;
    worker.go();
    client.eventually("SELECT status, attempts FROM jobs", "completed|0").await;
}

#[tokio::test]
async fn no_job_is_kept_while_a_stubborn_process_fills_its_place() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(2).await;
    let worker = Worker::start(&server, &["--kill-after", "1h"], &format!("trap '' TERM; {WAITS}"));
    worker.writes("started", "1\n").await;
    client.run("UPDATE jobs SET status = 'cancelled' WHERE id = 1").await;
    client.eventually("SELECT prefetch, in_flight FROM workers", "0|0").await;
    worker.go();
    let second = "SELECT status, attempts + losses FROM jobs WHERE id = 2";
    client.eventually(second, "completed|0").await;
}

#[tokio::test]
async fn a_killed_worker_leaves_no_command_running() {
    let server = Server::start();
    server.connect().await.enqueue(1).await;
    // A worker reads its command's stderr only after it has told the guard of it.
    let script = format!("trap '' TERM; flock lock sh -c 'echo relayed >&2; {WAITS}' & wait");
    let mut worker = Worker::start(&server, &[], &script);
    soon(async {
        while !worker.read("log").contains("relayed") {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
    worker.0.kill().unwrap();
    let lock = std::fs::File::open(worker.1.path().join("lock")).unwrap();
    soon(async {
        while lock.try_lock().is_err() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn as_process_one_it_reaps_what_commands_leave_behind() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(1).await;
    // A zombie can still be signalled.
    let script = "pid=$(sleep 0.1 > /dev/null & echo $!); while kill -0 $pid; do sleep 0.02; done";
    let directory = TempDir::new().unwrap();
    let mut command = std::process::Command::new("unshare");
    command.args(["--map-root-user", "--pid", "--kill-child", env!("CARGO_BIN_EXE_jobwire")]);
    command.args(["work", "--url", &server.url(), "--", "sh", "-c", script]);
    command.stderr(std::fs::File::create(directory.path().join("log")).unwrap());
    let _worker = Worker(command.spawn().unwrap(), directory);
    client.eventually("SELECT status FROM jobs", "completed").await;
}

#[tokio::test]
async fn a_process_whose_job_has_gone_elsewhere_makes_way_for_the_next() {
    let server = Server::start();
    let client = server.connect().await;
    client.enqueue(1).await;
    let worker = Worker::start(&server, &[], WAITS);
    worker.writes("started", "1\n").await;
    client.run("UPDATE jobs SET run_at = 'infinity'").await;
    client.run("SELECT pg_terminate_backend(pid) FROM workers").await;
    client.enqueue(1).await;
    worker.writes("started", "1\n2\n").await;
}

#[tokio::test]
async fn a_worker_that_cannot_work_says_why_and_costs_no_job_an_attempt() {
    let server = Server::start_with_admin(&[]);
    let client = server.connect_as("jobwire", "secret").await;
    client.enqueue(2).await;
    for (password, complaint) in [
        ("secret", "cannot run /missing"),
        ("wrong", "authentication failed"),
        ("", "set PGPASSWORD"),
    ] {
        let mut command = jobwire();
        command.env("PGPORT", server.port.to_string()).env("PGPASSWORD", password);
        let output = command.args(["work", "--", "/missing"]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint), "{output:?}");
    }
    assert_eq!(client.run("SELECT status, attempts + losses FROM jobs").await, "ready|0\nready|0");
}

#[tokio::test]
async fn a_tool_passes_a_frozen_host_and_reads_the_password_file() {
    use std::os::unix::fs::PermissionsExt;
    let server = Server::start_with_admin(&[]);
    let client = server.connect_as("jobwire", "secret").await;
    client.enqueue(1).await;
    // The kernel accepts connections for it, and nothing ever answers.
    let frozen = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (frozen_port, port) = (frozen.local_addr().unwrap().port(), server.port);
    let (home, mut command) = (TempDir::new().unwrap(), jobwire());
    let passwords = home.path().join(".pgpass");
    std::fs::write(&passwords, format!("127.0.0.1:{port}:*:jobwire:secret\n*:*:*:*:no\n")).unwrap();
    std::fs::set_permissions(&passwords, std::fs::Permissions::from_mode(0o600)).unwrap();
    let url = format!("postgres://127.0.0.1:{frozen_port},127.0.0.1:{port}?connect_timeout=2");
    command.env("HOME", home.path()).args(["work", "--url", &url, "--", "/bin/true"]);
    let _worker = Worker(command.spawn().unwrap(), home);
    client.eventually("SELECT status FROM jobs", "completed").await;
}

#[tokio::test]
async fn output_that_nobody_reads_holds_up_only_its_own_command() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type) VALUES ('loud'), ('quiet')").await;
    let script = r#"if [ "$JOBWIRE_JOB_TYPE" = loud ]; then seq 100000; else sleep 0.5; fi"#;
    let mut command = jobwire();
    command.env("PATH", "/usr/bin:/bin").stdout(std::process::Stdio::piped());
    command.args(["work", "--url", &server.url(), "--concurrency", "2", "--", "sh", "-c", script]);
    let _worker = Worker(command.spawn().unwrap(), TempDir::new().unwrap());
    client.eventually("SELECT status FROM jobs ORDER BY id", "in_flight\ncompleted").await;
}
