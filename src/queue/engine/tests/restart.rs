use super::*;

#[test]
fn a_restart_frees_held_jobs_without_a_loss_and_keeps_leases() {
    let mut rig = Rig::new();
    let ids = [(); 3].map(|()| rig.enqueue());
    let held = rig.hold(ANN);
    rig.settle(held, Settlement::Touch { checkpoint: Some("1".into()) });
    let provisional = rig.take(ANN, Tenure::Provisional(HOUR));
    let leased = rig.take(ANN, Tenure::Leased(HOUR));
    rig.restart();
    assert_eq!(
        ids.map(|id| rig.standing(id)),
        [(Status::Ready, 0, 0), (Status::Ready, 0, 0), (Status::InFlight, 0, 0)]
    );
    assert_eq!(
        [held, provisional, leased].map(|receipt| rig.settle(receipt, ACK)),
        [false, false, true]
    );
}

#[test]
fn a_restart_voids_a_late_ack() {
    let mut rig = Rig::new();
    rig.enqueue();
    let receipt = rig.take(ANN, Tenure::Leased(seconds(1)));
    rig.pass(seconds(1));
    rig.restart();
    assert!(!rig.settle(receipt, ACK));
}

#[test]
fn a_new_client_does_not_inherit_an_old_one_with_its_number() {
    let mut rig = Rig::new();
    rig.connect(ANN, |wish| {
        (wish.all_queues, wish.prefetch, wish.tenure) = (true, 1, Tenure::Leased(HOUR))
    });
    rig.enqueue();
    let old = rig.delivered()[0].1;
    rig.restart();
    rig.listen(ANN, 1);
    rig.enqueue();
    rig.enqueue();
    rig.settle(old, ACK);
    assert_eq!(rig.delivered().len(), 1);
}

#[test]
fn an_id_is_on_disk_before_it_is_shown_and_never_returns() {
    let mut rig = Rig::new();
    let Some(Reply::FirstId(first)) = rig.ask(ANN, Command::ReserveIds(250_000)) else {
        panic!("no ids")
    };
    assert!(rig.seal().sync);
    rig.restart();
    assert!(rig.enqueue().0 >= first.0 + 250_000);
}

#[test]
fn only_a_durable_write_asks_for_a_sync() {
    let mut rig = Rig::new();
    rig.enqueue();
    rig.seal();
    for durable in [false, true] {
        let writes = vec![Write::Insert(rig.new_job(|_| {}))];
        rig.ask(ANN, Command::Commit(Commit { writes, durable, ..Commit::default() }));
        assert_eq!(rig.seal().sync, durable);
        rig.take_with(ANN, |take| (take.tenure, take.durable) = (Tenure::Leased(HOUR), durable));
        assert_eq!(rig.seal().sync, durable);
    }
    assert_eq!(rig.take_with(ANN, |take| take.durable = true).unwrap().len(), 1);
    assert!(!rig.seal().sync);
}
