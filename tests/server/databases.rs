//! Creating, dropping, naming and granting databases. `isolation` shows that they stay apart.

use crate::support::{Client, Server, psql};
use std::process::Command;

/// The database that a login lands in, or its SQLSTATE.
async fn landing(url: String) -> String {
    match Client::try_connect(&url).await {
        Ok(client) => client.run("SELECT current_database()").await,
        Err(error) => error.code().unwrap().code().into(),
    }
}

#[tokio::test]
async fn a_name_means_its_database_an_alias_the_default_and_any_other_nothing() {
    let mut server = Server::start();
    let names = ["jobs", "postgres", "jobwire", "ada", "", "staging", "Jobs", "template1"];
    let landings = async |server: &Server| {
        let all = names.map(|name| landing(server.url_in(name, "ada", "")));
        futures::future::join_all(all).await.join(" ")
    };
    assert_eq!(landings(&server).await, "jobs jobs jobs jobs jobs 3D000 3D000 3D000");
    server.connect().await.run("CREATE DATABASE staging; CREATE DATABASE ada").await;
    server.crash_and_restart();
    assert_eq!(landings(&server).await, "jobs jobs jobs ada ada staging 3D000 3D000");

    let staging = server.connect_to("staging").await;
    staging.run("INSERT INTO staging.public.jobs (type) VALUES ('t')").await;
    for sql in
        ["DELETE FROM jobs.public.jobs", "TRUNCATE postgres.public.jobs", "TABLE ada.public.jobs"]
    {
        assert_eq!(staging.sqlstate(sql).await, "0A000", "{sql}");
    }
    let listed =
        "SELECT datname, oid = (SELECT datid FROM pg_stat_activity) FROM pg_database ORDER BY 1";
    assert_eq!(staging.run(listed).await, "ada|f\njobs|f\nstaging|t");
}

#[tokio::test]
async fn what_cannot_be_created_or_dropped_is_refused_as_in_postgres() {
    let server = Server::start();
    let admin = server.connect().await;
    admin
        .run(r#"CREATE DATABASE "a b" WITH ENCODING = 'unicode' TEMPLATE template0 LC_COLLATE 'C'"#)
        .await;
    admin.run("DROP DATABASE IF EXISTS missing").await;
    let long = format!("CREATE DATABASE {}", "x".repeat(64));
    for (sql, state) in [
        (r#"CREATE DATABASE "a b""#, "42P04"),
        ("CREATE DATABASE jobs", "42P04"),
        (&long, "42602"),
        (r#"CREATE DATABASE """#, "42602"),
        ("CREATE DATABASE c TEMPLATE jobs", "0A000"),
        ("CREATE DATABASE c ENCODING 'LATIN1'", "0A000"),
        ("CREATE DATABASE c OWNER ada", "0A000"),
        ("CREATE DATABASE IF NOT EXISTS c", "42601"),
        ("DROP DATABASE missing", "3D000"),
        ("DROP DATABASE postgres", "3D000"),
        ("DROP DATABASE jobs WITH (FORCE)", "55006"),
        ("BEGIN; CREATE DATABASE c", "25001"),
    ] {
        assert_eq!(admin.sqlstate(sql).await, state, "{sql}");
    }
    let other = server.connect_to("a%20b").await;
    for sql in ["DROP DATABASE jobs WITH (FORCE)", r#"DROP DATABASE "a b" WITH (FORCE)"#] {
        assert_eq!(other.sqlstate(sql).await, "55006", "{sql}");
    }
    let rest: String = (1..1000).map(|number| format!("CREATE DATABASE d{number};")).collect();
    other.run(&rest).await;
    assert_eq!(other.sqlstate("CREATE DATABASE one_more").await, "54000");
}

#[tokio::test]
async fn a_drop_waits_for_sessions_or_ends_them_and_the_name_starts_afresh() {
    let server = Server::start();
    let admin = server.connect().await;
    admin.run("CREATE DATABASE shop").await;
    let (worker, watcher) = tokio::join!(server.connect_to("shop"), server.connect_to("shop"));
    worker.run("INSERT INTO jobs (type, unique_key) VALUES ('t', 'k'); UPDATE queues SET paused = true").await;
    let waiting = worker.start("SELECT id FROM jobs FOR TAKE WAIT '1h'", &watcher).await;
    assert_eq!(admin.sqlstate("DROP DATABASE shop").await, "55006");
    admin.run("DROP DATABASE shop WITH (FORCE); CREATE DATABASE shop").await;
    assert_eq!(waiting.await, "57P01");
    assert!(watcher.simple_query("SELECT count(*) FROM jobs").await.is_err());

    let new = server.connect_to("shop").await;
    new.run("INSERT INTO jobs (type, unique_key) VALUES ('new', 'k')").await;
    assert_eq!(new.run("SELECT type FROM jobs LIMIT 9 FOR TAKE").await, "new");
    drop(new);
    admin.run("DROP DATABASE shop").await;
}

#[tokio::test]
async fn a_grant_in_one_database_gives_nothing_elsewhere() {
    let server = Server::start_with_admin(&[]);
    let root = server.connect_as("jobwire", "secret").await;
    root.run("CREATE DATABASE shop; CREATE DATABASE mail").await;
    root.run("CREATE USER ada PASSWORD 'pw'; GRANT admin ON DATABASE shop TO ada").await;
    root.run("CREATE USER bo PASSWORD 'pw' IN ROLE reader; GRANT producer ON DATABASE mail TO bo")
        .await;
    assert_eq!(root.sqlstate("GRANT worker ON DATABASE nowhere TO bo").await, "3D000");
    for (database, password, expected) in [
        ("shop", "pw", "shop"),
        ("mail", "pw", "42501"),
        ("ada", "pw", "42501"),
        ("nowhere", "wrong", "28P01"),
    ] {
        assert_eq!(landing(server.url_in(database, "ada", password)).await, expected);
    }
    let connect =
        async |database, user| Client::connect(&server.url_in(database, user, "pw")).await;
    connect("mail", "bo").await.enqueue(1).await;
    assert_eq!(
        connect("shop", "bo").await.sqlstate("INSERT INTO jobs (type) VALUES ('t')").await,
        "42501"
    );

    let ada = connect("shop", "ada").await;
    ada.run("TRUNCATE jobs; DELETE FROM crons; ALTER USER ada PASSWORD 'pw'").await;
    for sql in [
        "CREATE USER eve",
        "GRANT admin TO ada",
        "GRANT worker ON DATABASE shop TO bo",
        "ALTER USER bo PASSWORD 'mine'",
        "CREATE DATABASE own",
        "DROP DATABASE mail",
        "BACKUP TO STDOUT",
    ] {
        assert_eq!(ada.sqlstate(sql).await, "42501", "{sql}");
    }
    let connectable =
        "SELECT datname FROM pg_database WHERE has_database_privilege(oid, 'CONNECT')";
    assert_eq!(ada.run(connectable).await, "shop");
    let members = "SELECT m.rolname, m.rolsuper, r.rolname FROM pg_auth_members JOIN pg_roles r ON r.oid = roleid \
        JOIN pg_roles m ON m.oid = member ORDER BY 1, 3";
    assert_eq!(
        ada.run(members).await,
        "ada|f|admin ON shop\nbo|f|producer ON mail\nbo|f|reader\njobwire|t|admin"
    );

    // Neither a new database of the same name nor the loss of the old one lets her in anywhere.
    root.run("DROP DATABASE shop WITH (FORCE); CREATE DATABASE shop").await;
    for database in ["shop", "mail"] {
        assert_eq!(landing(server.url_in(database, "ada", "pw")).await, "42501");
    }
    root.run("GRANT reader ON DATABASE shop, mail TO ada").await;
    let ada = connect("shop", "ada").await;
    root.run("REVOKE reader ON DATABASE shop FROM ada").await;
    assert!(ada.simple_query("SELECT count(*) FROM jobs").await.is_err());
    assert_eq!(landing(server.url_in("mail", "ada", "pw")).await, "mail");
    // Nor does the loss of her last grant.
    root.run("REVOKE reader ON DATABASE mail FROM ada").await;
    for database in ["shop", "mail", "jobs"] {
        assert_eq!(landing(server.url_in(database, "ada", "pw")).await, "42501");
    }
    let revokes = "REVOKE producer FROM bo; REVOKE reader ON DATABASE mail FROM bo;";
    let said = crate::support::psql(&server.url_as("jobwire", "secret"), &[], revokes);
    assert!(said.contains("\"bo\" still has the role producer in a database"), "{said}");
    assert!(said.contains("\"bo\" still has the role reader in every database"), "{said}");
}

#[tokio::test]
async fn a_drop_does_not_wait_for_a_commit_later_in_its_query_string() {
    let server = Server::start();
    let admin = server.connect().await;
    admin.run("CREATE DATABASE shop; BEGIN; ROLLBACK").await;
    admin.run("DROP DATABASE shop; BEGIN").await;
    assert_eq!(landing(server.url_in("shop", "test", "pw")).await, "3D000");
    admin.run("COMMIT").await;
    let after_a_write = "INSERT INTO jobs (type) VALUES ('t'); CREATE DATABASE shop";
    assert_eq!(admin.sqlstate(after_a_write).await, "25001");
    assert_eq!(admin.sqlstate("CREATE DATABASE shop; TRUNCATE jobs; SELECT 1 / 0").await, "22012");
    assert_eq!(admin.run("SELECT command FROM audit_log WHERE relation = 'jobs'").await, "");
}

#[test]
fn postgres_own_tools_make_list_enter_and_drop_a_database() {
    let server = Server::start();
    let tool = |name: &str| {
        let mut command = Command::new(name);
        command.args(["-h", "127.0.0.1", "-p", &server.port.to_string(), "shop"]);
        command.status().unwrap().success()
    };
    assert_eq!([tool("createdb"), tool("createdb")], [true, false]);
    let printed = psql(&server.url(), &["-Atq"], "\\l\n\\c shop\nSELECT current_database();");
    let firsts: Vec<_> = printed.lines().filter_map(|line| line.split('|').next()).collect();
    assert_eq!(firsts, ["jobs", "shop", "shop"], "{printed}");
    assert_eq!([tool("dropdb"), tool("dropdb")], [true, false]);
}
