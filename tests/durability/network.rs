//! Workers on another host, whose link is cut. `TIMEOUT` is the server's, in seconds.

use crate::history::setting;
use crate::namespace::{self, shell};
use crate::support::{Client, Server};
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A network namespace, joined to this one by the link `near<number>`.
struct Host {
    holder: Process,
    number: usize,
}

impl Host {
    fn new(number: usize) -> Self {
        let mut holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo; exec sleep 1000"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        std::io::Read::read_exact(holder.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let pid = holder.id();
        shell(&format!(
            "ip link add near{number} type veth peer name far netns {pid}
             ip address add 10.0.{number}.1/24 dev near{number}
             ip link set near{number} up
             nsenter -t {pid} -n sh -ec 'ip address add 10.0.{number}.2/24 dev far; ip link set far up'"
        ));
        Self { holder: Process(holder), number }
    }

    /// Listens to a queue, and leaves its socket to the command `reader`.
    fn worker(&self, port: u16, queue: &str, reader: &str) -> Process {
        let script = format!(
            "exec 3<>/dev/tcp/10.0.{}.1/{port}; cat >&3; exec {reader} <&3 >/dev/null",
            self.number
        );
        let mut command = Command::new("nsenter");
        command.args(["-t", &self.holder.0.id().to_string(), "-n", "bash", "-c", &script]);
        let mut worker = command.stdin(Stdio::piped()).spawn().unwrap();
        let framed = |body: &[u8]| [&(body.len() as u32 + 4).to_be_bytes(), body].concat();
        let query = format!("SET jobwire.prefetch = 100; LISTEN \"jobs:{queue}\"\0");
        let bytes =
            [framed(b"\0\x03\0\0user\0test\0\0"), b"Q".into(), framed(query.as_bytes())].concat();
        worker.stdin.take().unwrap().write_all(&bytes).unwrap();
        Process(worker)
    }

    /// Packets for it are dropped without a word, as the near end of the link stays up.
    fn vanish(&self) {
        shell(&format!("nsenter -t {} -n ip address flush dev far", self.holder.0.id()));
    }
}

async fn losses(client: &Client, queue: &str) -> String {
    client
        .run(&format!(
            "SELECT bool_or(status = 'in_flight'), max(losses) FROM jobs WHERE queue = '{queue}'"
        ))
        .await
}

#[tokio::test]
#[ignore = "it needs user namespaces; tests/run includes it"]
async fn a_vanished_worker_loses_its_jobs_and_a_slow_one_keeps_them() {
    if !namespace::is_inside() {
        return;
    }
    let timeout = Duration::from_secs(setting("TIMEOUT", 4));
    let flags = [
        "--listen",
        "0.0.0.0:0",
        "--trust-network",
        "--dead-peer-timeout",
        &format!("{}s", timeout.as_secs()),
    ];
    let server = Server::start_with(&flags);
    let (client, doomed, alive) = (server.connect().await, Host::new(0), Host::new(1));
    // The narrow link keeps a transfer going.
    shell("tc qdisc add dev near0 root tbf rate 20mbit burst 32kb latency 50ms");
    let mut workers = Vec::new();
    for (host, queue, bytes, reader) in [
        (&alive, "slow", 1_000_000, "sleep 1000"),
        (&alive, "quiet", 1, "cat"),
        (&doomed, "idle", 1, "cat"),
        (&doomed, "stalled", 1_000_000, "sleep 1000"),
        (&doomed, "receiving", 1_000_000, "cat"),
    ] {
        let jobs =
            format!("SELECT '{queue}', 't', repeat('1', {bytes}) FROM generate_series(1, 20)");
        client.run(&format!("INSERT INTO jobs (queue, type, payload) {jobs}")).await;
        workers.push(host.worker(server.port, queue, reader));
        client
            .eventually(
                &format!("SELECT in_flight > 0 FROM queue_stats WHERE queue = '{queue}'"),
                "t",
            )
            .await;
    }
    tokio::time::sleep(timeout / 6).await;
    doomed.vanish();
    let cut = Instant::now();
    let freed = ["idle", "stalled", "receiving"].map(async |queue| {
        client
            .eventually(&format!("SELECT in_flight FROM queue_stats WHERE queue = '{queue}'"), "0")
            .await;
        println!("the {queue} worker's jobs were ready after {:.1?}", cut.elapsed());
        assert_eq!(losses(&client, queue).await, "f|1");
    });
    futures::future::join_all(freed).await;
    tokio::time::sleep_until((cut + 3 * timeout).into()).await;
    assert_eq!([losses(&client, "slow").await, losses(&client, "quiet").await], ["t|0", "t|0"]);
}
