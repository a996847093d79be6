use crate::support::{Server, jobwire};
use std::process::Command;

/// What a command that must fail prints.
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn serve(data_dir: &std::path::Path) -> Command {
    let mut command = jobwire();
    command.arg("serve").env("JOBWIRE_DATA_DIR", data_dir).env("JOBWIRE_LISTEN", "127.0.0.1:0");
    command
}

#[test]
fn a_data_directory_serves_one_server_of_its_own_format() {
    let mut server = Server::start();
    assert!(failure(&mut serve(server.data_dir())).contains("is in use by another jobwire server"));
    server.stop("TERM");
    let format = server.data_dir().join("FORMAT");
    std::fs::write(&format, "jobwire data format 99\n").unwrap();
    assert!(failure(&mut serve(server.data_dir())).contains("has format 99"));
    std::fs::remove_file(&format).unwrap();
    assert!(failure(&mut serve(server.data_dir())).contains("FORMAT is missing"));
    std::fs::rename(server.data_dir().join("state"), server.data_dir().join("photos")).unwrap();
    assert!(failure(&mut serve(server.data_dir())).contains("holds other files"));
}

#[test]
fn a_bad_flag_or_a_port_in_use_is_named() {
    let (server, directory) = (Server::start(), tempfile::tempdir().unwrap());
    let address = format!("127.0.0.1:{}", server.port);
    assert!(
        failure(serve(directory.path()).args(["--listen", &address]))
            .contains(&format!("cannot listen on {address}"))
    );
    assert!(
        failure(serve(directory.path()).args(["--listen", "0.0.0.0:0"]))
            .contains("--trust-network")
    );
    assert!(
        failure(serve(directory.path()).env("JOBWIRE_KEEP_COMPLETED", "long"))
            .contains("--keep-completed")
    );
    assert!(
        failure(serve(directory.path()).arg("--metrics-listen=9432")).contains("give HOST:PORT")
    );
}

#[tokio::test]
async fn bench_runs_each_shape_and_leaves_other_jobs_alone() {
    let server = Server::start_with(&["--keep-completed", "0"]);
    let client = server.connect().await;
    client.enqueue(1).await;
    let output =
        jobwire().args(["bench", "--duration", "100ms", "--url", &server.url()]).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(
        printed.lines().filter(|line| line.ends_with("jobs arrived once")).count(),
        6,
        "{printed}"
    );
    assert_eq!(client.run("SELECT id, status, taken_at FROM jobs").await, "1|ready|NULL");
}

#[test]
fn every_command_has_an_example_and_completions() {
    let printed = |args: &[&str]| String::from_utf8(jobwire().args(args).output().unwrap().stdout);
    let (help, completions) =
        (printed(&["-h"]).unwrap(), printed(&["completions", "bash"]).unwrap());
    let listed = help.split_once("Commands:\n").unwrap().1.split_once("  help").unwrap().0;
    for command in listed.lines().filter_map(|line| line.split_whitespace().next()) {
        let help = printed(&[command, "--help"]).unwrap();
        assert!(help.split_once("Example").unwrap().1.contains(&format!("jobwire {command}")));
        assert!(completions.contains(&format!("jobwire,{command})")));
    }
}
