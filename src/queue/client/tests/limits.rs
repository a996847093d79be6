use super::*;
use crate::queue::WriteClass;
use crate::queue::validate::{MAX_DOCUMENT_BYTES, MAX_NAME_BYTES};

fn unfit_field<T>(result: Result<T>) -> &'static str {
    match result.err() {
        Some(Error::Unfit { field, .. }) => field,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn fields_are_checked_in_new_jobs_edits_and_settlements() {
    let server = Server::start().await;
    let (mut client, _) = server.connect();
    client.enqueue(jobs(1), now()).await.unwrap();
    let stored = read(&mut client, 1).await.unwrap();
    for (field, job) in [
        ("payload", job_of_bytes(MAX_DOCUMENT_BYTES + 1)),
        ("type", job_with(|spec| spec.kind = "t".repeat(MAX_NAME_BYTES + 1).into())),
        ("max_attempts", job_with(|spec| spec.max_attempts = 0)),
        ("backoff_exponent", job_with(|spec| spec.backoff.exponent = f64::NAN)),
    ] {
        let edit = Edit { spec: Some(job.spec.clone()), ..Edit::default() };
        assert_eq!(unfit_field(JobChange::edit(stored.clone(), edit, now())), field);
        assert_eq!(unfit_field(client.enqueue(vec![job], now()).await), field);
    }

    let (receipt, huge) =
        (take(&mut client).await, Some(Arc::from("1".repeat(MAX_DOCUMENT_BYTES + 1))));
    let ack = Settlement::Ack { result: huge.clone() };
    assert_eq!(unfit_field(settle(&mut client, receipt, ack).await), "result");
    assert!(matches!(
        settle(&mut client, receipt, Settlement::Unsent).await,
        Err(Error::Internal(_))
    ));
    assert_eq!(
        settle(&mut client, receipt, Settlement::Bury { backtrace: None, error: huge }).await,
        Ok(true)
    );
    let error = read(&mut client, 1).await.unwrap().job.progress.last_error.unwrap();
    assert_eq!(error.text().unwrap().len(), 64 << 10);
}

#[tokio::test]
async fn only_a_worker_completes_a_job_and_nobody_revives_it() {
    let server = Server::start().await;
    let (mut client, _) = server.connect();
    client.enqueue(jobs(1), now()).await.unwrap();
    let refused = |from, to| Err(Error::StatusChange { id: JobId(1), from, to });
    let ready = read(&mut client, 1).await.unwrap();
    assert_eq!(
        set_status(&mut client, ready, Status::Completed).await,
        refused(Status::Ready, Status::Completed)
    );
    let receipt = take(&mut client).await;
    settle(&mut client, receipt, ACK).await.unwrap();
    let done = read(&mut client, 1).await.unwrap();
    assert_eq!(
        set_status(&mut client, done, Status::Ready).await,
        refused(Status::Completed, Status::Ready)
    );
}

#[tokio::test]
async fn uncommitted_writes_share_one_budget() {
    let server =
        Server::start_in(TempDir::new().unwrap(), |it| it.write_memory_bytes = 1 << 20).await;
    let ((mut first, _), (mut second, _)) = (server.connect(), server.connect());
    let large = || vec![job_of_bytes(600_000)];
    first.begin();
    first.enqueue(large(), now()).await.unwrap();
    assert_eq!(
        second.enqueue(large(), now()).await,
        Err(Error::WriteMemoryFull { limit_bytes: 1 << 20 })
    );
    first.rollback();
    assert_eq!(second.enqueue(large(), now()).await, Ok(()));
}

#[tokio::test]
async fn a_disk_below_its_reserve_takes_no_new_job() {
    let reserve_all = |config: &mut Config| config.disk_reserve_bytes = Some(1 << 60);
    let server = Server::start_in(TempDir::new().unwrap(), reserve_all).await;
    let full = Error::DiskFull { class: WriteClass::Enqueue, is_on_another_node: false };
    assert_eq!(server.connect().0.enqueue(jobs(1), now()).await, Err(full));
}

#[tokio::test]
async fn a_client_past_the_limit_is_refused_until_another_leaves() {
    let server = Server::start().await;
    let mut clients: Vec<_> = (0..MAX_CLIENTS).map(|_| server.connect()).collect();
    let refusal = server.try_connect("one more", Proof::None).err();
    assert_eq!(refusal, Some(Error::TooManyClients { limit: MAX_CLIENTS }));
    clients.pop();
    assert!(server.try_connect("one more", Proof::None).is_ok());
}

#[tokio::test]
async fn what_would_break_another_client_is_refused() {
    let server = Server::start().await;
    let (mut client, _mailbox) = server.connect();
    for (field, job) in [
        ("payload", job_with(|spec| spec.payload = Blob::Inline("not JSON".into()))),
        ("payload", job_with(|spec| spec.payload = Blob::Apart)),
        ("queue", job_with(|spec| spec.queue = "a\0b".into())),
    ] {
        assert_eq!(unfit_field(client.enqueue(vec![job], now()).await), field);
    }
    assert_eq!(unfit_field(client.subscribe(subscription(u32::MAX)).await), "prefetch");
    let options = TakeOptions { limit: 1, lease: Some(Duration::ZERO) };
    assert_eq!(unfit_field(client.take(Scope::default(), options, Duration::ZERO).await), "lease");
}
