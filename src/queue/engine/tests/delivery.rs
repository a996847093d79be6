use super::*;

fn owners(delivered: Vec<(ClientId, Receipt)>) -> Vec<(ClientId, JobId)> {
    delivered.into_iter().map(|(client, receipt)| (client, receipt.id)).collect()
}

#[test]
fn jobs_run_by_priority_then_time_then_id_across_queues() {
    let mut rig = Rig::new();
    let last = rig.enqueue_with(|spec| spec.priority = 1);
    let third = rig.enqueue_with(|spec| spec.queue = "other".into());
    let fourth = rig.enqueue();
    let second = rig.insert(NewJob { run_at: Timestamp(0), ..rig.new_job(|_| {}) });
    let first = rig.enqueue_with(|spec| (spec.priority, spec.queue) = (-1, "other".into()));
    assert_eq!(rig.take_all(ANN), [first, second, third, fourth, last]);
}

#[test]
fn a_scheduled_job_falls_due_on_the_microsecond_and_without_a_write() {
    let mut rig = Rig::new();
    let id = rig.insert(NewJob { run_at: rig.now.after(seconds(10)), ..rig.new_job(|_| {}) });
    rig.seal();
    rig.pass(seconds(10) - Duration::from_micros(1));
    assert_eq!((rig.status(id), rig.take_all(ANN)), (Some(Status::Scheduled), vec![]));
    rig.pass(Duration::from_micros(1));
    assert_eq!(rig.take_all(ANN), [id]);
    assert_eq!(rig.seal().writes(), 0);
}

#[test]
fn a_burst_of_due_jobs_is_promoted_over_several_ticks() {
    let mut rig = Rig::new();
    let due = rig.now.after(seconds(1));
    rig.commit(vec![Write::Insert(NewJob { run_at: due, ..rig.new_job(|_| {}) }); 2500]);
    rig.now = due;
    rig.engine.tick(due).unwrap();
    assert_eq!(rig.take_all(ANN).len(), 1000);
    rig.pass(Duration::ZERO);
    assert_eq!(rig.take_all(ANN).len(), 1500);
}

#[test]
fn idle_listeners_get_work_in_turn_up_to_their_prefetch() {
    let mut rig = Rig::new();
    rig.listen(ANN, 2);
    rig.listen(BOB, 1);
    let ids: Vec<_> = (0..4).map(|_| rig.enqueue()).collect();
    let delivered = rig.delivered();
    assert_eq!(owners(delivered.clone()), [(ANN, ids[0]), (BOB, ids[1]), (ANN, ids[2])]);
    rig.settle(delivered[1].1, ACK);
    assert_eq!(owners(rig.delivered()), [(BOB, ids[3])]);
}

#[test]
fn pushes_pause_for_a_listener_that_is_not_reading() {
    let mut rig = Rig::new();
    rig.listen(ANN, 100);
    let large = rig.new_job(|spec| spec.payload = Blob::Inline("1".repeat(600_000).into()));
    rig.commit(vec![Write::Insert(large); 5]);
    assert_eq!(rig.delivered().len(), 2);
    rig.ask(ANN, Command::Sent(600_000));
    assert_eq!(rig.delivered().len(), 1);
}

#[test]
fn a_waiting_take_gets_only_what_it_asked_for() {
    let mut rig = Rig::new();
    let queues = Some(["mail".into()].into());
    assert_eq!(rig.take_with(ANN, |take| (take.wait, take.scope.queues) = (true, queues)), None);
    assert_eq!(
        rig.take_with(BOB, |take| (take.wait, take.scope.ids) = (true, Some([JobId(3)].into()))),
        None
    );
    let ids = ["default", "mail", "default"]
        .map(|queue| rig.enqueue_with(|spec| spec.queue = queue.into()));
    assert_eq!(owners(rig.delivered()), [(ANN, ids[1]), (BOB, ids[2])]);
}

#[test]
fn a_take_that_stopped_waiting_takes_nothing() {
    let mut rig = Rig::new();
    rig.take_with(ANN, |take| take.wait = true);
    rig.ask(ANN, Command::StopWaiting);
    let id = rig.enqueue();
    assert_eq!(rig.events(), [(ANN, Event::Taken(vec![]))]);
    assert_eq!(rig.status(id), Some(Status::Ready));
}

#[test]
fn withheld_jobs_keep_their_place_and_hold_up_no_others() {
    let mut rig = Rig::new();
    let [first, second, third] = [(); 3].map(|()| rig.enqueue());
    rig.ask(ANN, Command::Withhold([first, third].into_iter().collect()));
    assert_eq!(rig.take_all(BOB), [second]);
    let fourth = rig.enqueue();
    rig.ask(ANN, Command::Disconnect);
    assert_eq!(rig.take_all(BOB), [first, third, fourth]);
}

#[test]
fn a_take_waits_out_an_edit_and_is_never_told_that_a_full_queue_is_empty() {
    let mut rig = Rig::new();
    let (id, editor) = (rig.enqueue(), ClientId(9));
    rig.ask(editor, Command::Withhold([id].into_iter().collect()));
    assert_eq!([ANN, BOB].map(|client| rig.take_with(client, |_| {})), [None, None]);
    rig.ask(editor, Command::Withhold(IdSet::default()));
    let events = rig.events();
    assert!(
        matches!(&events[..], [(ANN, Event::Taken(one)), (BOB, Event::Taken(none))] if one[0].id == id && none.is_empty())
    );
}

#[test]
fn a_worker_hears_when_its_job_is_taken_away() {
    let mut rig = Rig::new();
    rig.connect(ANN, |wish| wish.revocations = true);
    let receipts = [(); 4].map(|()| {
        rig.enqueue_with(|spec| spec.timeout = Some(interval(5)));
        rig.hold(ANN)
    });
    rig.set_status(receipts[0].id, Status::Cancelled);
    rig.set_status(receipts[1].id, Status::Dead);
    rig.commit(vec![Write::Delete(receipts[2].id)]);
    rig.pass(seconds(5));
    let reasons =
        [Revocation::Cancelled, Revocation::Killed, Revocation::Deleted, Revocation::TimedOut];
    let expected =
        receipts.into_iter().zip(reasons).map(|(receipt, why)| (ANN, Event::Revoked(receipt, why)));
    assert_eq!(rig.events(), expected.collect::<Vec<_>>());
}

#[test]
fn a_new_leader_has_the_result_of_a_job_that_finished_before_it_knew_who_waits() {
    let mut rig = Rig::start(MemoryStore::default(), Epoch(1), Timestamp(0), Duration::ZERO);
    let id = rig.enqueue();
    let receipt = rig.hold(ANN);
    rig.engine.lead(rig.now, Epoch(2)).unwrap();
    rig.settle(receipt, ACK);
    assert_eq!(rig.status(id), None);
    let statuses = |rig: &mut Rig| match rig.ask(BOB, Command::AwaitResult { id, wait: true }) {
        Some(Reply::Rows(rows)) => rows.iter().map(|row| row.status).collect::<Vec<_>>(),
        other => panic!("{other:?}"),
    };
    assert_eq!(statuses(&mut rig), [Status::Completed]);
    rig.pass(seconds(10));
    assert_eq!(statuses(&mut rig), []);
}
