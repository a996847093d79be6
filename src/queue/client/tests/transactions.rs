use super::*;

fn keyed(key: &str) -> NewJob {
    job_with(|spec| spec.unique_key = Some(key.into()))
}

#[tokio::test]
async fn an_ack_and_the_next_job_commit_together() {
    let server = Server::start().await;
    let ((mut worker, _), (mut other, _)) = (server.connect(), server.connect());
    worker.enqueue(jobs(1), now()).await.unwrap();
    let receipt = take(&mut worker).await;
    worker.begin();
    assert_eq!(settle(&mut worker, receipt, ACK).await, Ok(true));
    worker.enqueue(jobs(1), now()).await.unwrap();
    assert_eq!(fate(&mut worker, 1).await.0, Status::Completed);
    assert_eq!(fate(&mut worker, 2).await.0, Status::Ready);
    assert_eq!(fate(&mut other, 1).await.0, Status::InFlight);
    assert_eq!(read(&mut other, 2).await, None);

    assert_eq!(worker.commit().await, Ok(vec![true]));
    assert_eq!(fate(&mut other, 1).await.0, Status::Completed);
    assert_eq!(fate(&mut other, 2).await.0, Status::Ready);
}

#[tokio::test]
async fn a_receipt_that_goes_stale_fails_the_whole_transaction() {
    let server = Server::start().await;
    let ((mut worker, _), (mut admin, _)) = (server.connect(), server.connect());
    worker.enqueue(jobs(1), now()).await.unwrap();
    let receipt = take(&mut worker).await;
    worker.begin();
    settle(&mut worker, receipt, ACK).await.unwrap();
    worker.enqueue(jobs(1), now()).await.unwrap();
    let running = read(&mut admin, 1).await.unwrap();
    assert_eq!(set_status(&mut admin, running, Status::Cancelled).await, Ok(true));
    assert_eq!(worker.commit().await, Err(Error::StaleReceipt(receipt)));
    assert_eq!(read(&mut worker, 2).await, None);
}

#[tokio::test]
async fn a_rollback_to_a_savepoint_drops_later_writes_and_loses_later_takes() {
    let server = Server::start().await;
    let (mut client, _) = server.connect();
    client.enqueue(jobs(2), now()).await.unwrap();
    client.begin();
    take(&mut client).await;
    let savepoint = client.savepoint();
    take(&mut client).await;
    client.enqueue(jobs(1), now()).await.unwrap();
    client.rollback_to(&savepoint);
    client.commit().await.unwrap();
    assert_eq!(fate(&mut client, 1).await, (Status::InFlight, 0));
    assert_eq!(fate(&mut client, 2).await, (Status::Ready, 1));
    assert_eq!(read(&mut client, 3).await, None);
}

#[tokio::test]
async fn an_edit_of_a_job_that_has_changed_is_handed_back() {
    let server = Server::start().await;
    let ((mut admin, _), (mut worker, _)) = (server.connect(), server.connect());
    admin.enqueue(jobs(1), now()).await.unwrap();
    let before_the_take = read(&mut admin, 1).await.unwrap();
    take(&mut worker).await;
    assert_eq!(set_status(&mut admin, before_the_take, Status::Dead).await, Ok(false));
    assert_eq!(fate(&mut admin, 1).await.0, Status::InFlight);
}

#[tokio::test]
async fn a_duplicate_is_refused_skipped_or_merged() {
    let server = Server::start().await;
    let (mut client, _) = server.connect();
    client.enqueue(vec![keyed("a")], now()).await.unwrap();
    let again = || vec![keyed("b"), keyed("a")];
    assert_eq!(client.enqueue_at_once(again()).unwrap().await, Err(Error::ConcurrentUpdate));
    assert!(matches!(
        client.enqueue(again(), now()).await,
        Err(Error::DuplicateKey { index: 1, .. })
    ));
    let added = client.enqueue_with::<Error>(again(), now(), OnDuplicate::Skip).await.unwrap();
    assert_eq!(
        added.iter().map(|row| row.job.spec.unique_key.as_deref()).collect::<Vec<_>>(),
        [Some("b")]
    );

    let raise_priority = |holder: JobRow, _| {
        let spec = Some(Arc::new(Spec { priority: -1, ..Spec::clone(&holder.job.spec) }));
        futures::FutureExt::boxed(std::future::ready(Result::Ok(Some(Edit {
            spec,
            ..Edit::default()
        }))))
    };
    let merge = OnDuplicate::Merge { purpose: purpose(), fields: &[], merge: &raise_priority };
    client.enqueue_with(vec![keyed("a")], now(), merge).await.unwrap();
    assert_eq!(read(&mut client, 1).await.unwrap().job.spec.priority, -1);
}

#[tokio::test]
async fn a_read_only_transaction_writes_nothing_and_a_repeatable_one_sees_nothing_new() {
    let server = Server::start().await;
    let ((mut reader, _), (mut producer, _)) = (server.connect(), server.connect());
    reader.begin();
    reader.set_read_only(true);
    assert!(reader.set_repeatable(true));
    assert_eq!(read(&mut reader, 1).await, None);
    producer.enqueue(jobs(1), now()).await.unwrap();
    assert_eq!(read(&mut reader, 1).await, None);
    assert_eq!(try_take(&mut reader, 1).await.err(), Some(Error::ReadOnly));
    reader.rollback();
    assert_eq!(fate(&mut reader, 1).await.0, Status::Ready);
}

#[tokio::test]
async fn a_call_that_fails_or_is_dropped_half_way_commits_nothing() {
    let server = Server::start().await;
    let (mut client, _) = server.connect();
    client.begin();
    assert!(client.enqueue(vec![keyed("a"), keyed("a")], now()).await.is_err());
    assert_eq!(client.commit().await, Err(Error::Aborted));
    assert_eq!(read(&mut client, 1).await, None);

    let mut dropped = Box::pin(client.enqueue(vec![keyed("a")], now()));
    assert!(futures::poll!(&mut dropped).is_pending());
    drop(dropped);
    assert!(!client.is_in_transaction());
    assert_eq!(server.connect().0.enqueue(vec![keyed("a")], now()).await, Ok(()));
}
