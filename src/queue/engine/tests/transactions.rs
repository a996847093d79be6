use super::*;

#[test]
fn a_stale_receipt_fails_a_chain_and_nothing_is_written() {
    let mut rig = Rig::new();
    rig.enqueue();
    let receipt = rig.hold(ANN);
    let chain = vec![Write::Insert(rig.new_job(|_| {})), Write::Settle(receipt, ACK)];
    assert!(matches!(rig.commit(chain.clone()), Reply::Committed { .. }));
    assert_eq!(rig.commit(chain), Reply::Conflict(Conflict::Stale(receipt)));
    assert_eq!(rig.take_all(ANN).len(), 1);
}

#[test]
fn an_edit_is_refused_if_its_job_was_taken_since_it_was_read() {
    let mut rig = Rig::new();
    let ids = [(); 2].map(|()| rig.enqueue());
    let expected = ids.map(|id| (id, rig.row(id).unwrap().version())).into();
    let receipt = rig.hold(BOB);
    rig.settle(receipt, Settlement::Unsent);
    let commit = Commit { writes: ids.map(Write::Delete).into(), expected, ..Commit::default() };
    assert_eq!(
        rig.ask(ANN, Command::Commit(commit)),
        Some(Reply::Conflict(Conflict::Changed(vec![ids[0]])))
    );
    assert_eq!(rig.take_all(ANN), ids);
}

#[test]
fn an_edited_job_moves_to_its_new_place_and_a_held_one_keeps_its_receipt() {
    let mut rig = Rig::new();
    let ids = [(); 3].map(|()| rig.enqueue());
    let receipt = rig.hold(ANN);
    let edit = Edit {
        spec: Some(rig.new_job(|spec| (spec.priority, spec.queue) = (-1, "fast".into())).spec),
        ..Edit::default()
    };
    rig.commit(vec![Write::Edit(ids[0], edit.clone()), Write::Edit(ids[2], edit)]);
    assert_eq!(rig.take_all(BOB), [ids[2], ids[1]]);
    assert!(rig.settle(receipt, ACK));
}

#[test]
fn a_lease_taken_in_a_transaction_stands_alone_only_once_confirmed() {
    let mut rig = Rig::new();
    rig.connect(ANN, |_| {});
    let ids = [(); 2].map(|()| rig.enqueue());
    let receipts = [(); 2].map(|()| rig.take(ANN, Tenure::Provisional(HOUR)));
    rig.settle(receipts[0], Settlement::Confirm);
    rig.ask(ANN, Command::Disconnect);
    assert_eq!(ids.map(|id| rig.standing(id)), [(Status::InFlight, 0, 0), (Status::Ready, 0, 1)]);
}
