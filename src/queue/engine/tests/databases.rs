//! Several databases in one engine.

use super::*;
use crate::queue::policy::{Database, Kind};

const OTHER: DatabaseId = DatabaseId(900_000);

fn create(rig: &mut Rig, id: DatabaseId) {
    rig.set_policy(Policy::Database(Database { id, name: id.0.to_string().into() }));
}

#[test]
fn a_job_a_key_and_a_receipt_mean_nothing_in_another_database() {
    let mut rig = Rig::new();
    create(&mut rig, OTHER);
    let first = rig.enqueue_with(|spec| spec.unique_key = Some("k".into()));
    let receipt = rig.take(ANN, Tenure::Leased(HOUR));

    rig.database = OTHER;
    assert_eq!((rig.status(first), rig.settle(receipt, ACK)), (None, false));
    let second = rig.enqueue_with(|spec| spec.unique_key = Some("k".into()));

    rig.restart();
    assert_eq!((rig.status(first), rig.take_all(BOB)), (Some(Status::InFlight), vec![]));
    rig.database = OTHER;
    assert_eq!(rig.take_all(BOB), [second]);
}

#[test]
fn time_passes_in_databases_that_no_command_enters() {
    let mut rig = Rig::new();
    let databases = (0..20).map(|offset| DatabaseId(OTHER.0 + offset));
    let mut jobs = Vec::new();
    for (id, client) in databases.zip(10..) {
        create(&mut rig, id);
        rig.database = id;
        let leased = rig.enqueue();
        rig.take(ANN, Tenure::Leased(seconds(30)));
        let later = NewJob { run_at: rig.now.after(seconds(10)), ..rig.new_job(|_| {}) };
        rig.insert(later);
        rig.listen(ClientId(client), 1);
        jobs.push((id, leased));
    }
    rig.database = DatabaseId::DEFAULT;
    rig.enqueue();
    rig.pass(seconds(10));
    assert_eq!(rig.delivered().len(), 20);
    rig.pass(seconds(21));
    for (id, leased) in jobs {
        rig.database = id;
        assert_eq!(rig.standing(leased), (Status::Ready, 0, 1));
    }
}

#[test]
fn a_drop_dismisses_those_who_wait_and_a_follower_drops_it_too() {
    let (mut leader, mut follower) = (Rig::new(), Rig::new());
    follower.engine.role = ReplicaRole::Follower;
    leader.engine.lead(leader.now, Epoch(2)).unwrap();
    let mut replicate = |leader: &mut Rig| {
        leader.seal();
        follower.engine.follow(leader.now, leader.engine.drain_changes(), |_| false).unwrap();
        follower.seal();
        follower.seal();
        let contents = follower.store.0.borrow();
        let others = contents.others.0.values().map(|other| other.0.borrow().jobs.len());
        [contents.jobs.len()].into_iter().chain(others).collect::<Vec<_>>()
    };
    create(&mut leader, OTHER);
    for database in [OTHER, DatabaseId::DEFAULT, OTHER] {
        leader.database = database;
        leader.enqueue();
    }
    assert_eq!(replicate(&mut leader), [1, 2]);

    leader.take_all(ANN);
    assert_eq!(leader.take_with(BOB, |take| take.wait = true), None);
    leader.database = DatabaseId::DEFAULT;
    leader.commit(vec![Write::SetPolicy(Kind::Database.key(OTHER.0.to_string()), None)]);
    assert!(leader.events().contains(&(BOB, Event::Answered(Reply::Dismissed))));
    assert_eq!(replicate(&mut leader), [1]);
    leader.database = OTHER;
    assert_eq!(leader.ask(ANN, Command::Holdings), Some(Reply::Dismissed));
}
