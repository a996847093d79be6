//! Running a cluster: its certificates, probes, restarts and backups.

use super::nodes::{Cluster, PATIENT, until};
use crate::support::{Client, Server, jobwire, soon};
use crate::tools::{self, contents};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::cell::Cell;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

/// The flags for a certificate from a new authority.
fn credentials(cluster: &Cluster, name: &str) -> [String; 3] {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let (holder, key) =
        (CertificateParams::new([cluster.host.clone()]).unwrap(), KeyPair::generate().unwrap());
    let certificate = holder.signed_by(&key, &issuer).unwrap();
    [("ca", issuer.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())].map(
        |(kind, pem)| {
            let path = cluster.root.path().join(format!("{name}-{kind}.pem"));
            std::fs::write(&path, pem).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            format!("--peer-{kind}={}", path.display())
        },
    )
}

#[tokio::test]
async fn only_a_certificate_from_the_clusters_authority_is_answered() {
    let mut cluster = Cluster::empty(&PATIENT);
    let (own, [foreign_ca, foreign_cert, foreign_key]) =
        (credentials(&cluster, "own"), credentials(&cluster, "foreign"));
    cluster.flags.extend(own.clone());
    (1..=3).for_each(|id| cluster.start(id, &[1, 2, 3]).unwrap());
    cluster.connect(2).await.enqueue(1).await;
    assert_eq!(cluster.connect(3).await.run("SELECT count(*) FROM jobs").await, "1");
    cluster.roles(1).await;
    let [ca, cert, key] = own;
    for (flags, expected) in [
        (vec![], "peer TLS"),
        (vec![ca, foreign_cert, foreign_key], "UnknownCA"),
        (vec![foreign_ca, cert, key], "UnknownIssuer"),
    ] {
        cluster.flags = flags;
        let refusal = cluster.admin(1, "status").unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[tokio::test]
async fn a_peer_of_a_later_version_is_answered_in_this_one() {
    let mut cluster = Cluster::empty(&[]);
    cluster.start(1, &[]).unwrap();
    for (version, is_answered) in [(12, true), (0, false)] {
        let mut socket = TcpStream::connect(cluster.address(1)).unwrap();
        socket.write_all(format!("jobwire peer protocol {version}\n").as_bytes()).unwrap();
        // A frame that holds an empty envelope, and `Hello`.
        socket.write_all(b"\0\0\0\x04\x01\x80\x01\0").unwrap();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        let mut heard = Vec::new();
        // A refusal may come as a reset.
        let _ = socket.read_to_end(&mut heard);
        assert_eq!(heard.len() > "jobwire peer protocol 2\n".len(), is_answered);
    }
}

#[tokio::test]
async fn a_hangup_reloads_the_peer_certificates_unless_they_are_broken() {
    let mut cluster = Cluster::empty(&PATIENT);
    let (own, renewed) = (credentials(&cluster, "own"), credentials(&cluster, "renewed"));
    cluster.flags.extend(own.clone());
    cluster.start(1, &[1]).unwrap();
    let file = |flag: &str| flag.split_once('=').unwrap().1.to_owned();
    std::fs::write(file(&own[1]), "broken").unwrap();
    cluster.nodes[&1].signal("HUP");
    cluster.nodes[&1].logs("kept the old peer certificate").await;

    for (new, old) in renewed.iter().zip(&own) {
        std::fs::copy(file(new), file(old)).unwrap();
    }
    assert!(cluster.admin(1, "status").unwrap_err().contains("UnknownIssuer"));
    cluster.nodes[&1].signal("HUP");
    cluster.nodes[&1].logs("reloaded the peer certificate").await;
    assert_eq!(cluster.members(1).await, [1]);
}

#[tokio::test]
async fn a_job_is_ready_at_once_whatever_the_clock_of_its_node() {
    let mut cluster = Cluster::empty(&PATIENT);
    for id in 1..=3 {
        let mut command = cluster.hosted(id);
        command.env("SKEW_SECONDS", (id * 1000).to_string());
        cluster.start_from(command, id, &[1, 2, 3]).unwrap();
    }
    for id in 1..=3 {
        let client = cluster.connect(id).await;
        client.enqueue(1).await;
        assert_eq!(client.run("SELECT type FROM jobs FOR TAKE").await, "t");
    }
}

#[tokio::test]
async fn one_voters_full_disk_stops_enqueues_on_all() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    cluster.node(3).stop("TERM");
    let client = cluster.connect(1).await;
    client.enqueue(1).await;
    cluster.flags.push("--disk-reserve=1000000GiB".into());
    cluster.start(3, &[]).unwrap();
    let insert = "INSERT INTO jobs (type) VALUES ('t')";
    for id in [1, 2] {
        let client = cluster.connect(id).await;
        let refusal = until(async || client.batch_execute(insert).await.err()).await;
        assert_eq!(refusal.code().unwrap().code(), "53100");
    }
    assert_eq!(client.run("SELECT id FROM jobs FOR TAKE").await, "1");
    cluster.node(3).stop("TERM");
    until(async || client.batch_execute(insert).await.ok()).await;
}

#[tokio::test]
async fn a_rolling_restart_fails_no_client_that_reconnects() {
    let mut cluster = Cluster::empty(&PATIENT);
    let hosts = [1, 2, 3].map(|id| cluster.address(id + 200));
    for (id, host) in (1..).zip(&hosts) {
        cluster.set_flags(&[PATIENT[0], PATIENT[1], "--listen", host]);
        cluster.start(id, &[1, 2, 3]).unwrap();
    }
    let url = format!("postgres://test@{}/jobs?load_balance_hosts=random", hosts.join(","));
    let connect = async || until(async || Client::try_connect(&url).await.ok()).await;
    let (sent, is_over) = (Cell::new(0), Cell::new(false));
    // It repeats an insert that fails, and has no unique key to make that safe.
    let producer = async |_| {
        let mut client = connect().await;
        while !is_over.get() {
            let sql =
                format!("INSERT INTO jobs (type) VALUES ('{}')", sent.replace(sent.get() + 1));
            while let Err(error) = soon(client.batch_execute(&sql)).await {
                assert!(error.code().is_none_or(|state| state.code() == "57P01"), "{error:?}");
                client = connect().await;
            }
        }
    };
    let restarts = async {
        for (id, host) in (1..=3).zip(&hosts).cycle().take(6) {
            let goal = sent.get() + 50;
            until(async || (sent.get() > goal).then_some(())).await;
            cluster.nodes[&id].signal("TERM");
            assert_eq!(until(async || cluster.node(id).exit_code()).await, 0);
            cluster.node(id).start_again();
            until(async || Client::try_connect(&format!("postgres://test@{host}")).await.ok())
                .await;
        }
        is_over.set(true);
    };
    tokio::join!(futures::future::join_all((0..8).map(producer)), restarts);
    let counts = connect().await.run("SELECT count(*), count(DISTINCT type) FROM jobs").await;
    assert_eq!(counts, format!("{0}|{0}", sent.get()));
}

#[tokio::test]
async fn limits_and_crons_carry_over_and_no_tick_fires_twice() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    let client = cluster.connect(1).await;
    client.enqueue(3).await;
    client
        .run("INSERT INTO queues (name, rate_limit, rate_period) VALUES ('default', 2, '1h')")
        .await;
    client.run("INSERT INTO crons (name, schedule, queue, type) VALUES ('c', '* * * * * *', 'ticks', 't')").await;
    let take = "SELECT id FROM jobs WHERE queue = 'default' LIMIT 3 FOR TAKE LEASE '1h'";
    assert_eq!(client.run(take).await, "1\n2");
    // The second heir's clock is behind that of the leader before it.
    for skew in ["-3", "-3", "0"] {
        let [leader, heir, _] = cluster.roles(1).await;
        let client = cluster.connect(heir).await;
        cluster.node(leader).stop("KILL");
        let ticks = client.run("SELECT count(*) FROM jobs WHERE queue = 'ticks'").await;
        client
            .eventually(&format!("SELECT count(*) > {ticks} FROM jobs WHERE queue = 'ticks'"), "t")
            .await;
        assert_eq!(client.run(take).await, "");
        let twice = "SELECT count(*) - count(DISTINCT run_at) FROM jobs WHERE queue = 'ticks'";
        assert_eq!(client.run(twice).await, "0");
        let mut command = cluster.hosted(leader);
        command.env("SKEW_SECONDS", skew);
        cluster.start_from(command, leader, &[]).unwrap();
        cluster.connect(leader).await;
    }
}

#[tokio::test]
async fn a_leader_whose_disk_hangs_gives_up_the_lead() {
    let mut cluster = Cluster::empty(&PATIENT);
    for id in 1..=3 {
        let mut command = cluster.hosted(id);
        command.env("HANG_FILE", cluster.root.path().join(format!("hang-{id}")));
        cluster.start_from(command, id, &[1, 2, 3]).unwrap();
    }
    let [leader, other, _] = cluster.roles(1).await;
    let client = cluster.connect(other).await;
    std::fs::write(cluster.root.path().join(format!("hang-{leader}")), "").unwrap();
    client.enqueue(1).await;
    client.enqueue(1).await;
    assert_ne!(cluster.roles(other).await[0], leader);
}

#[tokio::test]
async fn the_probes_and_metrics_show_a_nodes_standing() {
    let mut cluster = Cluster::empty(&[]);
    let monitor = cluster.address(300);
    (2..=3).for_each(|id| cluster.start(id, &[1, 2, 3]).unwrap());
    cluster.set_flags(&["--metrics-listen", &monitor]);
    cluster.start(1, &[1, 2, 3]).unwrap();
    let shows = async |path: &str, text: &str| {
        let get = async || {
            let (mut socket, mut page) = (TcpStream::connect(&monitor).unwrap(), String::new());
            socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
            socket.read_to_string(&mut page).unwrap();
            page.contains(text).then_some(())
        };
        until(get).await;
    };
    shows("/readyz", " 200 ").await;
    shows("/metrics", "jobwire_cluster_lag_entries{node=\"3\"} 0").await;
    cluster.node(3).stop("KILL");
    shows("/metrics", "jobwire_cluster_answering{node=\"3\"} 0").await;
    cluster.node(2).stop("KILL");
    shows("/readyz", " 503 ").await;
    shows("/healthz", " 200 ").await;
}

#[tokio::test]
async fn a_followers_backup_restores_into_a_single_server() {
    let cluster = Cluster::of_three(&PATIENT).await;
    let follower = cluster.roles(1).await[1];
    let client = cluster.connect(follower).await;
    client.enqueue(2).await;
    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE LEASE '1h'").await;
    let expected = contents(&client).await.unwrap();
    client.run("SELECT id FROM jobs FOR TAKE HOLD").await;
    let [backup, data] = ["backup", "restored"].map(|name| cluster.root.path().join(name));
    tools::run(&[&"backup", &"--url", &cluster.nodes[&follower].url(), &backup]).unwrap();
    tools::run(&[&"restore", &"--data-dir", &data, &backup]).unwrap();
    let single = Server::start_in(&data, jobwire(), &[]).unwrap();
    let client = single.connect().await;
    assert_eq!(contents(&client).await.unwrap().lines().next(), expected.lines().next());
    assert_eq!(client.run("SELECT status FROM jobs ORDER BY id").await, "in_flight\nready");
    assert_eq!(client.run(&format!("SELECT ack('{receipt}')")).await, "t");
}
