use super::*;

#[tokio::test]
async fn a_job_is_enqueued_taken_and_acked() {
    let server = Server::start().await;
    let ((mut producer, _), (mut worker, _)) = (server.connect(), server.connect());
    let id = producer.enqueue_at_once(jobs(1)).unwrap().await.unwrap();
    let receipt = take(&mut worker).await;
    assert_eq!(receipt.id, id);

    let ack = Settlement::Ack { result: Some("42".into()) };
    let (result, acked) =
        tokio::join!(producer.await_result(id, Duration::MAX), settle(&mut worker, receipt, ack));
    assert_eq!(acked, Ok(true));
    assert_eq!(result.unwrap().unwrap().job.progress.result, Some(Blob::Inline("42".into())));
    assert_eq!(settle(&mut worker, receipt, ACK).await, Ok(false), "a receipt is good once");
}

#[tokio::test]
async fn the_last_id_waits_for_a_commit_that_nobody_awaits() {
    let server = Server::start().await;
    let (mut client, _) = server.connect();
    assert_eq!(client.last_id().await, Ok(None));
    let _under_way = client.enqueue_at_once(jobs(3)).unwrap();
    assert_eq!(client.last_id().await, Ok(Some(JobId(3))));
}

#[tokio::test]
async fn when_a_client_ends_only_the_jobs_that_it_handed_on_are_lost() {
    let server = Server::start().await;
    let ((mut worker, mut mailbox), (mut other, _)) = (server.connect(), server.connect());
    other.enqueue(jobs(2), now()).await.unwrap();
    let mut taken = try_take(&mut worker, 2).await.unwrap();
    taken.unsent.note_sent();
    mailbox.close().await;
    // Even in the wrong order.
    drop(worker);
    drop(taken);
    assert_eq!(fate(&mut other, 1).await, (Status::Ready, 1));
    assert_eq!(fate(&mut other, 2).await, (Status::Ready, 0));
}

#[tokio::test]
async fn pushed_jobs_that_were_never_sent_go_back_even_if_the_mailbox_is_only_dropped() {
    let server = Server::start().await;
    let ((mut worker, mut mailbox), (mut other, _)) = (server.connect(), server.connect());
    worker.subscribe(subscription(10)).await.unwrap();
    other.enqueue(jobs(2), now()).await.unwrap();
    assert_eq!(next_job(&mut mailbox).await.id, JobId(1));
    drop((worker, mailbox));
    while fate(&mut other, 1).await.0 == Status::InFlight {
        tokio::task::yield_now().await;
    }
    assert_eq!(fate(&mut other, 1).await, (Status::Ready, 1));
    assert_eq!(fate(&mut other, 2).await, (Status::Ready, 0));
}

#[tokio::test]
async fn pushes_pause_while_the_mailbox_is_full_and_go_on_as_it_is_read() {
    let server = Server::start().await;
    let (mut worker, mut mailbox) = server.connect();
    worker.enqueue(vec![job_of_bytes(300_000); 10], now()).await.unwrap();
    worker.subscribe(subscription(10)).await.unwrap();
    assert_eq!(worker.holdings().await.unwrap().len(), 4, "the fourth passes 1 MiB");
    for id in 1..=10 {
        assert_eq!(next_job(&mut mailbox).await.id, JobId(id));
    }
}

#[tokio::test]
async fn a_take_waits_for_a_starting_queue_to_read_its_jobs() {
    let server = Server::start().await;
    server.connect().0.enqueue(jobs(3), now()).await.unwrap();
    let server = server.restart(|_| {}).await;
    assert!(!server.queue.is_restored());
    assert_eq!(try_take(&mut server.connect().0, 10).await.unwrap().jobs.len(), 3);
}

#[tokio::test]
async fn a_wait_ends_at_a_cancel_or_a_timeout() {
    let server = Server::start().await;
    let (mut client, _) = server.connect();
    let (number, secret) = (client.identity().number, client.secret());
    let options = TakeOptions { limit: 1, lease: None };
    client.start_request(Some(Duration::from_millis(10))).unwrap();
    server.queue.cancel(number, !secret);
    assert_eq!(
        client.take(Scope::default(), options, Duration::MAX).await.err(),
        Some(Error::TimedOut)
    );
    client.start_request(None).unwrap();
    server.queue.cancel(number, secret);
    assert_eq!(
        client.take(Scope::default(), options, Duration::MAX).await.err(),
        Some(Error::Cancelled)
    );
}

#[tokio::test]
async fn a_waiting_take_that_is_dropped_strands_no_job() {
    let server = Server::start().await;
    let ((mut worker, _mailbox), (mut other, _)) = (server.connect(), server.connect());
    read(&mut other, 1).await;
    let options = TakeOptions { limit: 1, lease: None };
    let mut waiting = Box::pin(worker.take(Scope::default(), options, Duration::MAX));
    assert!(futures::poll!(&mut waiting).is_pending());
    other.enqueue(jobs(1), now()).await.unwrap();
    assert_eq!(fate(&mut other, 1).await, (Status::InFlight, 0));
    drop(waiting);
    let taken = other.take(Scope::default(), options, Duration::MAX).await.unwrap();
    assert_eq!(taken.jobs[0].progress.losses, 0);
}
