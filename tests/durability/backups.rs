//! `jobwire backup` and `jobwire restore`.

use crate::load::Load;
use crate::support::{Server, jobwire};
use crate::tools::run;
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[tokio::test]
async fn a_backup_under_load_is_the_queue_as_of_one_moment() {
    let (server, root, load) =
        (Server::start(), tempfile::tempdir().unwrap(), Load::new(1, 50_000));
    let ([file, data], url) = (["backup", "data"].map(|name| root.path().join(name)), server.url());
    Load::prepare(&server).await;
    let backup = async {
        load.progress(1500).await;
        // To the history it is a crash: what was confirmed by now has to be there.
        let began = load.history.borrow_mut().tick();
        let (url, file) = (url.clone(), file.clone());
        tokio::task::spawn_blocking(move || run(&[&"backup", &"--url", &url, &file]).unwrap())
            .await
            .unwrap();
        began
    };
    let began = tokio::select! {
        () = load.run(&url) => panic!("the server has gone"),
        began = backup => began,
    };
    load.history.borrow_mut().forget_since(began);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    run(&[&"restore", &"--data-dir", &data, &file]).unwrap();
    run(&[&"check", &"--data-dir", &data]).unwrap();
    assert!(load.audit(&Server::start_in(&data, jobwire(), &[]).unwrap()).await > 0);
}

#[tokio::test]
async fn a_damaged_backup_is_refused_and_leaves_nothing_to_serve() {
    let (server, root) = (Server::start(), tempfile::tempdir().unwrap());
    let [file, bad, data] = ["backup", "bad", "data"].map(|name| root.path().join(name));
    server.connect().await.enqueue(50).await;
    assert_eq!(run(&[&"backup", &"--url", &server.url(), &file]).unwrap(), "saved 50 jobs\n");
    let whole = fs::read(&file).unwrap();
    let flipped =
        |place: usize| [&whole[..place], &[whole[place] ^ 4], &whole[place + 1..]].concat();
    let last_entry = whole.len() - 14;
    for bytes in [
        Vec::new(),
        flipped(3),
        flipped(24),
        flipped(999),
        whole[..999].into(),
        whole[..last_entry].into(),
        whole.repeat(2),
    ] {
        fs::write(&bad, bytes).unwrap();
        assert!(
            run(&[&"restore", &"--data-dir", &data, &bad])
                .unwrap_err()
                .contains("the backup is damaged")
        );
    }
    assert!(
        Server::start_in(&data, jobwire(), &[]).is_err_and(|log| log.contains("did not finish"))
    );
    assert!(
        run(&[&"restore", &"--data-dir", &data, &file]).unwrap().starts_with("restored 50 jobs\n")
    );
    assert!(
        run(&[&"restore", &"--data-dir", &data, &file])
            .unwrap_err()
            .contains("already holds jobwire data")
    );
    for command in [&[&"restore" as &dyn AsRef<_>, &file][..], &[&"check"]] {
        assert!(
            run(&[command, &[&"--data-dir", &server.data_dir()]].concat())
                .unwrap_err()
                .contains("is in use")
        );
    }
}

#[tokio::test]
async fn only_an_admin_takes_a_backup_and_a_failure_keeps_the_old_file() {
    let (server, root) = (Server::start_with_admin(&[]), tempfile::tempdir().unwrap());
    let file = root.path().join("backup");
    server
        .connect_as("jobwire", "secret")
        .await
        .run("CREATE USER ada PASSWORD 'pw' IN ROLE worker, producer")
        .await;
    fs::write(&file, "old").unwrap();
    assert!(
        run(&[&"backup", &"--url", &server.url_as("ada", "pw"), &file])
            .unwrap_err()
            .contains("permission denied")
    );
    assert_eq!(
        (fs::read(&file).unwrap(), fs::read_dir(&root).unwrap().count()),
        (b"old".into(), 1)
    );
    run(&[&"backup", &"--url", &server.url_as("jobwire", "secret"), &file]).unwrap();
}
