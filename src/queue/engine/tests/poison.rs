//! A job that kills its workers dies, and takes no other with it.

use super::*;

/// Runs workers that take ten jobs at a time and die at a poison job, until nothing is ready.
fn work(rig: &mut Rig, tenure: Tenure) {
    for client in (1..1000).map(ClientId) {
        rig.connect(client, |_| {});
        let mut is_alive = true;
        while is_alive {
            let jobs = rig.take_with(client, |take| (take.limit, take.tenure) = (10, tenure));
            let Some(jobs) = jobs.filter(|jobs| !jobs.is_empty()) else { return };
            for job in jobs {
                is_alive &= &*job.spec.kind != "poison";
                if is_alive {
                    assert!(rig.settle(job.receipt().unwrap(), ACK));
                }
            }
        }
        rig.ask(client, Command::Disconnect);
        rig.pass(seconds(5));
    }
    panic!("the workers never stopped dying");
}

#[test]
fn only_the_poison_jobs_die() {
    for tenure in [Tenure::Held, Tenure::Leased(seconds(5))] {
        let mut rig = Rig::new();
        let kind = |place: u32| if place % 13 == 2 { "poison" } else { "healthy" };
        let ids: Vec<_> = (0..100)
            .map(|place| {
                rig.enqueue_with(|spec| (spec.kind, spec.max_attempts) = (kind(place).into(), 1))
            })
            .collect();
        work(&mut rig, tenure);
        for (place, id) in (0..).zip(ids) {
            let expected = if kind(place) == "poison" { Status::Dead } else { Status::Completed };
            assert_eq!(rig.status(id), Some(expected), "job {id}");
        }
    }
}

#[test]
fn a_worker_gets_one_suspect_at_a_time_and_other_jobs_beside_it() {
    let mut rig = Rig::new();
    let suspects = [rig.enqueue(), rig.enqueue(), rig.enqueue()];
    for client in [ClientId(8), ClientId(9)] {
        rig.connect(client, |_| {});
        assert_eq!(rig.take_all(client), suspects);
        rig.ask(client, Command::Disconnect);
    }
    let fresh = rig.enqueue();
    let ids = |delivered: &[(ClientId, Receipt)]| -> Vec<_> {
        delivered.iter().map(|(client, receipt)| (*client, receipt.id)).collect()
    };
    rig.listen(ANN, 10);
    let first = rig.delivered();
    assert_eq!(ids(&first), [(ANN, suspects[0]), (ANN, fresh)]);
    rig.listen(BOB, 10);
    assert_eq!(ids(&rig.delivered()), [(BOB, suspects[1])]);
    rig.settle(first[0].1, ACK);
    assert_eq!(ids(&rig.delivered()), [(ANN, suspects[2])]);
}
