//! TLS, as libpq sees it.

use crate::support::{Raw, Server, jobwire, psql};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::os::unix::fs::PermissionsExt;
use tempfile::TempDir;

/// A directory of certificates.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        let files = Self(TempDir::new().unwrap());
        files.issue("ca", "server");
        files
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Writes a new authority, and a certificate from it for `localhost`.
    fn issue(&self, authority: &str, holder: &str) {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, authority);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &issuer).unwrap();
        for (name, pem) in [
            (format!("{authority}.crt"), issuer.pem()),
            (format!("{holder}.crt"), certificate.pem()),
            (format!("{holder}.key"), key.serialize_pem()),
        ] {
            std::fs::write(self.path(&name), pem).unwrap();
            std::fs::set_permissions(self.path(&name), PermissionsExt::from_mode(0o600)).unwrap();
        }
    }

    fn serve(&self, flags: &[&str]) -> Server {
        let (cert, key) = (self.path("server.crt"), self.path("server.key"));
        Server::start_with_admin(&[&["--tls-cert", &cert, "--tls-key", &key], flags].concat())
    }

    /// `options` replace those of a verified connection, and `@` stands for the directory.
    fn ask(&self, server: &Server, options: &str) -> String {
        let url = format!(
            "host=localhost hostaddr=127.0.0.1 port={} user=jobwire password=secret sslmode=verify-full sslrootcert=@ca.crt {options}",
            server.port
        );
        psql(&url.replace('@', &self.path("")), &["-At"], "SELECT length(repeat('x', 7));")
    }
}

#[test]
fn a_client_verifies_the_server_and_binds_its_password_to_the_channel() {
    let files = Files::new();
    let server = files.serve(&[]);
    for options in [
        "channel_binding=require",
        "channel_binding=disable",
        "ssl_max_protocol_version=TLSv1.2",
        "sslmode=disable",
    ] {
        assert_eq!(files.ask(&server, options), "7\n", "{options}");
    }
    assert!(files.ask(&server, "host=other").contains("does not match host name"));
    assert!(files.ask(&server, "password=wrong").contains("password authentication failed"));
}

#[tokio::test]
async fn a_server_that_requires_tls_takes_nothing_in_the_clear() {
    let files = Files::new();
    let server = files.serve(&["--tls-required"]);
    assert_eq!(files.ask(&server, ""), "7\n");
    assert!(files.ask(&server, "sslmode=disable").contains("accepts only TLS"));
    let refused =
        Raw::open(server.port).await.startup(b"\0\x03\0\0user\0jobwire\0\0").replies().await;
    assert_eq!(refused, "E:28000 closed");
}

#[test]
fn mutual_tls_admits_only_the_authority_s_clients() {
    let files = Files::new();
    files.issue("clients", "friend");
    files.issue("others", "stranger");
    let server = files.serve(&["--tls-client-ca", &files.path("clients.crt")]);
    assert_eq!(files.ask(&server, "sslcert=@friend.crt sslkey=@friend.key"), "7\n");
    for options in ["sslcert=@stranger.crt sslkey=@stranger.key", "", "sslmode=disable"] {
        assert!(files.ask(&server, options).starts_with("psql: error:"), "{options}");
    }
}

#[tokio::test]
async fn sighup_loads_a_new_certificate_and_keeps_the_old_if_it_is_bad() {
    let files = Files::new();
    let server = files.serve(&[]);
    let open = server.connect_as("jobwire", "secret").await;
    std::fs::write(files.path("server.key"), "half a file").unwrap();
    server.signal("HUP");
    server.logs("kept the old TLS certificate").await;
    assert_eq!(files.ask(&server, ""), "7\n");

    files.issue("next", "server");
    server.signal("HUP");
    server.logs("reloaded the TLS certificate").await;
    assert_eq!(files.ask(&server, "sslrootcert=@next.crt channel_binding=require"), "7\n");
    assert!(files.ask(&server, "").contains("certificate verify failed"));
    assert_eq!(open.run("SELECT 1").await, "1");
}

#[test]
fn a_key_that_does_not_fit_the_certificate_stops_the_start() {
    let files = Files::new();
    files.issue("others", "stranger");
    let mut command = jobwire();
    command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir", &files.path("data")]);
    command.args([
        "--tls-cert",
        &files.path("server.crt"),
        "--tls-key",
        &files.path("stranger.key"),
    ]);
    let printed = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(
        printed.contains("cannot use the certificate") && printed.contains("stranger.key"),
        "{printed}"
    );
}

#[test]
fn a_certificate_made_as_the_postgres_manual_says_is_accepted() {
    let files = Files::new();
    let script = "openssl req -new -x509 -nodes -subj /CN=root -keyout ca.key -out ca.crt &&
        openssl req -new -nodes -subj /CN=localhost -keyout server.key -out server.csr &&
        openssl x509 -req -in server.csr -text -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt";
    let made = std::process::Command::new("sh")
        .args(["-c", script])
        .current_dir(&files.0)
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    assert_eq!(files.ask(&files.serve(&[]), "channel_binding=require"), "7\n");
}

#[test]
fn a_backup_goes_over_mutual_tls() {
    let files = Files::new();
    files.issue("clients", "friend");
    let server = files.serve(&["--tls-client-ca", &files.path("clients.crt")]);
    let backs_up = |authority: &str| {
        let url = format!("host=localhost hostaddr=127.0.0.1 port={} user=jobwire", server.port);
        let mut command = jobwire();
        command.args([
            "backup",
            "--url",
            &url,
            "--tls-ca",
            authority,
            "--tls-cert",
            "friend.crt",
            "--tls-key",
            "friend.key",
            "-",
        ]);
        command
            .env("PGPASSWORD", "secret")
            .current_dir(&files.0)
            .output()
            .unwrap()
            .stdout
            .starts_with(b"jobwire backup format 2")
    };
    assert_eq!([backs_up("ca.crt"), backs_up("clients.crt")], [true, false]);
}

#[test]
fn the_tools_follow_sslmode_as_psql_does() {
    let files = Files::new();
    files.issue("other", "friend");
    let server = files.serve(&["--tls-required"]);
    for (host, options, complaint) in [
        ("127.0.0.1", "", ""),
        ("127.0.0.1", "sslmode=require", ""),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.crt", ""),
        ("localhost", "sslmode=verify-full&sslrootcert=ca.crt", ""),
        ("localhost", "sslmode=verify-full&sslrootcert=server.crt", ""),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.crt", "not valid for name"),
        ("localhost", "sslmode=require&sslrootcert=other.crt", "UnknownIssuer"),
        ("localhost", "sslmode=verify-full", "needs --tls-ca"),
        ("localhost", "sslmode=disable", "TLS"),
    ] {
        let url = format!("postgres://jobwire:secret@{host}:{}?{options}", server.port);
        let mut command = jobwire();
        let output = command.args(["top", "--once", "--url", &url]).current_dir(&files.0).output();
        let output = output.unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), complaint.is_empty(), "{options}: {printed}");
        assert!(printed.contains(complaint) && !printed.contains("secret"), "{printed}");
    }
}

#[test]
fn the_tools_accept_what_psql_accepts_or_name_the_cause() {
    let own =
        "openssl req -new -x509 -nodes -subj /CN=localhost -keyout server.key -out server.crt";
    let issued = "openssl req -new -x509 -nodes -subj /CN=root -keyout ca.key -out ca.crt &&
        openssl req -new -x509 -nodes -subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key";
    let expired = "openssl x509 -in server.crt -signkey server.key -days -1 -out ca.crt && cp ca.crt server.crt";
    for (script, is_psql_content, complaint) in [
        (format!("{own} && cp server.crt ca.crt"), true, ""),
        (format!("{issued} -addext basicConstraints=CA:FALSE"), true, ""),
        (format!("{issued} -addext basicConstraints=CA:TRUE"), true, "marked as an authority's"),
        (format!("{own} && {expired}"), false, "has expired"),
    ] {
        let files = Files::new();
        let made =
            std::process::Command::new("sh").args(["-c", &script]).current_dir(&files.0).output();
        assert!(made.unwrap().status.success(), "{script}");
        let server = files.serve(&[]);
        assert_eq!(files.ask(&server, "") == "7\n", is_psql_content, "{script}");
        let url = format!("postgres://jobwire:secret@localhost:{}?sslrootcert=ca.crt", server.port);
        let output =
            jobwire().args(["top", "--once", "--url", &url]).current_dir(&files.0).output();
        let output = output.unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() == complaint.is_empty() && printed.contains(complaint),
            "{script}: {printed}"
        );
    }
}

#[test]
fn the_tools_trust_the_authorities_of_the_user_or_the_system() {
    let files = Files::new();
    files.issue("other", "friend");
    let server = files.serve(&[]);
    std::fs::create_dir(files.path(".postgresql")).unwrap();
    for (user, system, options, complaint) in [
        ("ca.crt", "other.crt", "sslmode=verify-full", ""),
        ("other.crt", "ca.crt", "sslmode=require", "UnknownIssuer"),
        ("other.crt", "ca.crt", "sslrootcert=system", ""),
        ("ca.crt", "other.crt", "sslrootcert=system", "UnknownIssuer"),
        ("ca.crt", "ca.crt", "sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
    ] {
        std::fs::copy(files.path(user), files.path(".postgresql/root.crt")).unwrap();
        let url = format!("postgres://jobwire:secret@localhost:{}?{options}", server.port);
        let mut command = jobwire();
        command.env("HOME", files.0.path()).env("SSL_CERT_FILE", files.path(system));
        let output = command.args(["top", "--once", "--url", &url]).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), complaint.is_empty(), "{options}: {printed}");
        assert!(printed.contains(complaint), "{printed}");
    }
}
