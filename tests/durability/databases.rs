//! Databases through crashes, backups and a cluster.

use crate::cluster::nodes::{Cluster, PATIENT, until};
use crate::support::{Client, Server, jobwire};
use crate::tools::{contents, run};
use std::path::Path;

/// About 20 MB, with keys of most kinds. They do not compress, as no payload is twice in a block.
const FILL: &str = "INSERT INTO jobs (type, unique_key, flow, payload)
    SELECT 't', n::text, 'f' || n / 10, (SELECT array_agg(noise) FROM (
        SELECT to_jsonb(string_agg(md5(m::text), '')) noise FROM generate_series(0, 3999) m GROUP BY m / 40
    ) texts)[n % 100 + 1]
    FROM generate_series(1, 15000) n";
const AUDIT: &str = "SELECT * FROM audit_log";

/// The size of the state, without the log or the ballast.
fn state_bytes(folder: &Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => state_bytes(&entry.path()),
        Ok(found) => std::os::unix::fs::MetadataExt::blocks(&found) * 512,
        Err(_) => 0,
    };
    entries.map(size).sum()
}

async fn until_state_is(data: &Path, fits: impl Fn(u64) -> bool) {
    until(async || fits(state_bytes(&data.join("state"))).then_some(())).await;
}

#[tokio::test]
async fn a_drop_goes_on_after_a_crash_until_its_room_is_free() {
    let mut server = Server::start();
    let admin = server.connect().await;
    admin.run("CREATE DATABASE earlier; CREATE DATABASE large; CREATE DATABASE later").await;
    for neighbour in ["earlier", "later"] {
        server.connect_to(neighbour).await.enqueue(3).await;
    }
    server.connect_to("large").await.run(FILL).await;
    until_state_is(server.data_dir(), |bytes| bytes > 8 << 20).await;
    admin.run("DROP DATABASE large").await;
    server.stop("KILL");
    assert!(run(&[&"check", &"--data-dir", &server.data_dir()]).unwrap().contains("with 6 jobs"));

    server.start_again();
    assert!(Client::try_connect(&server.url_in("large", "test", "")).await.is_err());
    until_state_is(server.data_dir(), |bytes| bytes < 2 << 20).await;
    for neighbour in ["earlier", "later"] {
        assert_eq!(server.connect_to(neighbour).await.run("SELECT count(*) FROM jobs").await, "3");
    }
}

#[tokio::test]
async fn a_backup_holds_every_database_with_its_grants_and_its_audit_log() {
    let (server, root) = (Server::start_with_admin(&[]), tempfile::tempdir().unwrap());
    let [file, data] = ["backup", "data"].map(|name| root.path().join(name));
    let connect = async |server: &Server, database| {
        Client::connect(&server.url_in(database, "jobwire", "secret")).await
    };
    let names = ["shop", "jobs", "mail", "empty"];
    let setup = "CREATE DATABASE shop; CREATE DATABASE mail; CREATE DATABASE empty;
        CREATE USER ada PASSWORD 'pw'; GRANT reader ON DATABASE mail TO ada";
    connect(&server, "jobs").await.run(setup).await;
    for name in names[..3].repeat(2) {
        let client = connect(&server, name).await;
        client
            .run(&format!("INSERT INTO jobs (type, flow) VALUES ('{name}', 'f'), ('other', NULL)"))
            .await;
        client.run("SELECT bury(receipt) FROM jobs FOR TAKE").await;
        client.run("UPDATE queues SET max_in_flight = 7").await;
    }
    let url = server.url_in("shop", "jobwire", "secret");
    assert_eq!(run(&[&"backup", &"--url", &url, &file]).unwrap(), "saved 12 jobs\n");
    run(&[&"restore", &"--data-dir", &data, &file]).unwrap();
    run(&[&"check", &"--data-dir", &data]).unwrap();

    for flags in [&["--read-only"][..], &[]] {
        let restored = Server::start_in(&data, jobwire(), flags).unwrap();
        for name in names {
            let (old, new) = (connect(&server, name).await, connect(&restored, name).await);
            assert_eq!(contents(&new).await.unwrap(), contents(&old).await.unwrap());
            assert_eq!(new.run(AUDIT).await, old.run(AUDIT).await);
        }
        Client::connect(&restored.url_in("mail", "ada", "pw")).await;
        assert!(Client::try_connect(&restored.url_in("shop", "ada", "pw")).await.is_err());
    }
}

#[tokio::test]
async fn every_node_has_every_database_and_the_same_audit_log() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    let [leader, one, other] = cluster.roles(1).await;
    cluster.connect(one).await.run("CREATE DATABASE shop; CREATE DATABASE large").await;
    let mut listener = cluster.nodes[&other].connect_to("shop").await;
    listener.run("LISTEN jobs").await;
    let (shop, jobs) = (cluster.nodes[&one].connect_to("shop").await, cluster.connect(one).await);
    let large = cluster.nodes[&other].connect_to("large").await;
    large.run(FILL).await;
    jobs.enqueue(1).await;
    shop.enqueue(2).await;
    let receipt = listener.pushed().await["receipt"].as_str().unwrap().to_owned();
    shop.run("UPDATE jobs SET priority = 1").await;
    let pid = listener.run("SELECT pg_backend_pid()").await;
    assert_eq!(jobs.run(&format!("SELECT pg_terminate_backend({pid})")).await, "f");
    until_state_is(&cluster.directory(one), |bytes| bytes > 8 << 20).await;
    assert_eq!(jobs.sqlstate("DROP DATABASE large").await, "55006");
    jobs.run("DROP DATABASE large WITH (FORCE)").await;

    cluster.node(leader).stop("KILL");
    let ack = format!("SELECT ack('{receipt}')");
    assert_eq!([jobs.run(&ack).await, shop.run(&ack).await], ["f", "t"]);
    listener.pushed().await;
    shop.run("UPDATE jobs SET priority = 1").await;
    assert!(large.simple_query("SELECT count(*) FROM jobs").await.is_err());
    cluster.node(leader).start_again();
    cluster.connect(leader).await;
    assert_eq!(shop.run("SELECT sum(statements), sum(rows) FROM audit_log").await, "2|4");
    for (id, node) in &cluster.nodes {
        for (name, expected) in [("shop", &shop), ("jobs", &jobs)] {
            let found = node.connect_to(name).await;
            assert_eq!(contents(&found).await.unwrap(), contents(expected).await.unwrap());
            assert_eq!(found.run(AUDIT).await, expected.run(AUDIT).await);
        }
        until_state_is(&cluster.directory(*id), |bytes| bytes < 2 << 20).await;
    }
    cluster.check();
}
