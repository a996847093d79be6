//! Runs a test where it may mount disks and make networks that nothing else can see.

use std::process::Command;

/// True inside the namespaces. Outside, it runs the calling test inside them, and is false.
pub fn is_inside() -> bool {
    if std::env::var_os("IN_NAMESPACE").is_some() {
        shell("ip link set lo up");
        return true;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    // A disk is mounted over it, which must not hide a checkout that is under /tmp.
    let scratch = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "--net"]).arg(std::env::current_exe().unwrap());
    let output = command
        .args([&test, "--exact", "--ignored", "--nocapture"])
        .env("IN_NAMESPACE", "1")
        .env("TMPDIR", scratch.path())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    println!("{printed}");
    assert!(printed.contains("1 passed"), "{}", String::from_utf8_lossy(&output.stderr));
    false
}

pub fn shell(script: &str) {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    assert!(
        Command::new("sh").args(["-ec", script]).env("PATH", path).status().unwrap().success(),
        "{script}"
    );
}

/// It is mounted over the temporary directory, and goes when the namespace does.
pub fn small_disk(size: &str) -> std::path::PathBuf {
    let mount = std::env::temp_dir();
    shell(&format!("mount -t tmpfs -o size={size} small '{}'", mount.display()));
    mount
}
