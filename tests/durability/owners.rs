//! The tools, when root runs them on another user's directory.

use crate::samples;
use std::path::Path;
use std::process::Command;

const NOBODY: &str = "65534";

/// Runs a script as root in `folder`, with the binary as `$0`, and gives what it prints.
fn as_root(folder: &Path, script: &str) -> String {
    let sudo: &[&str] = if rustix::process::geteuid().is_root() { &[] } else { &["sudo", "-n"] };
    let mut command = Command::new("env");
    command.args(sudo).args(["sh", "-ec", script, env!("CARGO_BIN_EXE_jobwire")]);
    let output = command.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "it needs root or sudo; tests/run includes it"]
fn root_leaves_no_file_that_the_servers_user_does_not_own() {
    let root = tempfile::tempdir().unwrap();
    samples::unpack("format-1", root.path());
    let folders = "data node restored";
    as_root(
        root.path(),
        &format!("chmod 755 .; mkdir restored; chown -R {NOBODY}:{NOBODY} {folders}"),
    );
    for tool in [
        "\"$0\" check --data-dir data --salvage salvage",
        "echo other | \"$0\" user ada --data-dir data >&2",
        "\"$0\" cluster detach --data-dir node",
        "\"$0\" restore --data-dir restored salvage",
        "timeout 2 \"$0\" serve --data-dir restored --listen 127.0.0.1:0 || test $? = 124",
    ] {
        let strangers = format!("find {folders} ! -uid {NOBODY} -o ! -gid {NOBODY}");
        assert_eq!(as_root(root.path(), &format!("{tool}; {strangers}")), "", "{tool}");
    }
    as_root(root.path(), &format!("test -d data/state; rm -r {folders} salvage"));
}
