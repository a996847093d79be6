//! Large commits, in pieces of a few writes.

use super::*;
use crate::queue::job::{Member, Outcome};
use crate::queue::policy::Database;
use fastrand::Rng;
use itertools::Itertools;

const CAT: ClientId = ClientId(3);

fn to_status(id: JobId, status: Status) -> Write {
    Write::Edit(id, Edit { status: Some(status), ..Edit::default() })
}

fn to_run_at(id: JobId, run_at: Timestamp) -> Write {
    Write::Edit(id, Edit { run_at: Some(run_at), ..Edit::default() })
}

impl Rig {
    fn enqueue_many<const N: usize>(&mut self) -> [JobId; N] {
        [(); N].map(|()| self.enqueue())
    }

    /// It expects each job as it now is.
    fn stage(&mut self, client: ClientId, place: usize, writes: &[Write]) {
        let ids = writes.iter().filter_map(Write::job_id).collect_vec();
        let expected =
            ids.into_iter().filter_map(|id| Some((id, self.row(id)?.version()))).collect();
        let piece = Piece { place: place as u32, writes: writes.to_vec(), expected };
        assert_eq!(self.ask(client, Command::Stage(piece)), Some(Reply::Done));
    }

    fn commit_pieces(&mut self, client: ClientId, pieces: usize) -> Option<Conflict> {
        match self.ask(client, Command::Commit(Commit { pieces, ..Commit::default() })) {
            Some(Reply::Conflict(conflict)) => Some(conflict),
            _ => None,
        }
    }

    /// Each write is a piece, and none has been applied.
    fn commit_large(&mut self, writes: &[Write]) {
        for (place, write) in writes.chunks(1).enumerate() {
            self.stage(ANN, place, write);
        }
        assert_eq!(self.commit_pieces(ANN, writes.len()), None);
    }

    /// Does what one batch has room for.
    fn apply_some(&mut self) {
        self.seal();
        self.tick_after(Duration::ZERO);
    }

    fn apply_all(&mut self) {
        while self.engine.db.stagings.next().is_some() {
            self.apply_some();
        }
        self.seal();
        self.seal();
        assert!(self.store.0.borrow().pieces.is_empty());
    }

    fn must_wait(&mut self, used_for: ViewUse) -> bool {
        let request = ViewRequest::new(self.database, used_for);
        self.engine.index_states([&request].into_iter()).is_early_for(&request)
    }

    /// Jobs in each status, some of them in a strand, and a write for most.
    fn random_writes(&mut self, random: &mut Rng) -> Vec<Write> {
        let mut writes = Vec::new();
        for _ in 0..30 {
            let strand = random.bool().then(|| "s".into());
            let id = self.enqueue_with(|spec| spec.strand = strand);
            match random.u8(..5) {
                0 => self.set_status(id, Status::Dead),
                1 => drop(self.commit(vec![to_run_at(id, self.now.after(HOUR))])),
                2 => drop(self.take(BOB, Tenure::Leased(HOUR))),
                _ => {}
            }
            writes.extend(match random.u8(..5) {
                0 => Some(Write::Delete(id)),
                1 => Some(to_status(id, Status::Cancelled)),
                2 => Some(to_status(id, Status::Ready)),
                3 => Some(to_run_at(id, Timestamp(random.i64(0..100)))),
                _ => None,
            });
        }
        let Some(Reply::FirstId(first)) = self.ask(ANN, Command::ReserveIds(5)) else { panic!() };
        let new = |id| Write::Insert(NewJob { id: Some(JobId(id)), ..self.new_job(|_| {}) });
        writes.into_iter().chain((first.0..first.0 + 5).map(new)).collect()
    }

    /// All that is stored, and the order in which workers get the jobs.
    fn outcome(&mut self) -> (Vec<Job>, Vec<JobId>) {
        self.apply_all();
        let jobs = self.store.0.borrow().jobs.values().cloned().collect();
        (jobs, self.take_all(CAT))
    }
}

#[test]
fn a_commit_in_pieces_is_all_or_nothing_wherever_it_is_cut_short() {
    let mut endings = [0; 4];
    for seed in 0..300 {
        let [(mut whole, _), (mut cut, writes)] = [(); 2].map(|()| {
            let mut rig = Rig::new();
            let writes = rig.random_writes(&mut Rng::with_seed(seed));
            (rig, writes)
        });
        let mut random = Rng::with_seed(seed);
        let pieces = writes.chunks(random.usize(1..4)).collect_vec();
        let (is_committed, crashes) = (random.bool(), random.bool());
        let staged = if is_committed { pieces.len() } else { random.usize(..=pieces.len()) };
        for (place, piece) in pieces[..staged].iter().enumerate() {
            cut.stage(ANN, place, piece);
        }
        if is_committed {
            assert_eq!(cut.commit_pieces(ANN, staged), None);
            whole.commit(writes.clone());
        }
        if !crashes || random.bool() {
            cut.ask(ANN, Command::Disconnect);
        }
        for _ in 0..random.usize(..8) {
            cut.apply_some();
        }
        if crashes {
            cut.restart();
        }
        assert_eq!(cut.outcome(), whole.outcome(), "seed {seed}");
        endings[2 * usize::from(is_committed) + usize::from(crashes)] += 1;
    }
    assert!(endings.iter().all(|&count| count > 30), "{endings:?}");
}

#[test]
fn only_its_own_jobs_are_withheld_and_a_take_waits_for_them() {
    let mut rig = Rig::new();
    let [staged, later, other] = rig.enqueue_many();
    rig.commit(vec![to_run_at(later, rig.now.after(seconds(1)))]);
    rig.stage(ANN, 0, &[Write::Delete(staged), Write::Delete(later)]);
    rig.pass(seconds(1));
    assert_eq!(rig.take_all(BOB), [other]);
    assert_eq!(rig.take_with(BOB, |_| {}), None);
    assert_eq!(rig.commit_pieces(ANN, 1), None);
    rig.apply_all();
    assert_eq!(rig.events(), [(BOB, Event::Taken(Vec::new()))]);
}

#[test]
fn a_job_that_changes_before_the_commit_refuses_it_until_its_piece_is_sent_again() {
    let mut rig = Rig::new();
    let [running, waiting] = rig.enqueue_many();
    let receipt = rig.hold(BOB);
    rig.stage(ANN, 0, &[to_status(running, Status::Cancelled)]);
    rig.stage(ANN, 1, &[to_status(waiting, Status::Cancelled)]);
    assert_eq!(rig.commit_pieces(ANN, 3), Some(Conflict::Unstaged));
    assert!(rig.settle(receipt, Settlement::Release { delay: Duration::ZERO }));
    assert_eq!(rig.commit_pieces(ANN, 2), Some(Conflict::Changed(vec![running])));
    rig.stage(ANN, 0, &[]);
    assert_eq!(rig.commit_pieces(ANN, 2), None);
    rig.apply_all();
    assert_eq!((rig.take_all(BOB), rig.status(waiting)), (vec![running], Some(Status::Cancelled)));
}

#[test]
fn of_two_commits_of_one_job_the_later_is_refused() {
    let mut rig = Rig::new();
    let id = rig.enqueue();
    rig.stage(BOB, 0, &[Write::Delete(id)]);
    rig.commit_large(&[to_run_at(id, Timestamp(1))]);
    assert_eq!(rig.commit_pieces(BOB, 1), Some(Conflict::Changed(vec![id])));
    rig.apply_some();
    assert_eq!(rig.take_with(CAT, |_| {}), None);
    rig.ask(BOB, Command::Unstage);
    rig.apply_all();
    assert_eq!(rig.delivered().len(), 1);
}

#[test]
fn nobody_meets_a_job_as_it_was_before_a_commit_that_has_happened() {
    let mut rig = Rig::new();
    let [acked, timed_out] = rig.enqueue_many();
    let receipt = rig.hold(BOB);
    rig.take(BOB, Tenure::Leased(seconds(1)));
    let (read, revived) = (rig.enqueue(), rig.enqueue());
    rig.set_status(revived, Status::Cancelled);
    let expires_at = Some(rig.now.after(seconds(1)));
    let reprieved = rig.enqueue_with(|spec| spec.expires_at = expires_at);
    let reprieve = Edit { spec: Some(Arc::new(Spec::new(rig.now))), ..Edit::default() };
    let mut writes = rig.enqueue_many::<20>().map(Write::Delete).to_vec();
    writes.extend([acked, timed_out, read].map(|id| to_status(id, Status::Dead)));
    writes.extend([to_status(revived, Status::Ready), Write::Edit(reprieved, reprieve)]);
    rig.commit_large(&writes);

    assert!(rig.must_wait(ViewUse::Jobs) && rig.must_wait(ViewUse::Backup));
    assert!(!rig.must_wait(ViewUse::Policies));
    assert!(!rig.settle(receipt, ACK));
    let Some(Reply::Rows(rows)) = rig.ask(BOB, Command::Read(vec![read], Vec::new())) else {
        panic!()
    };
    assert_eq!(rows[0].status, Status::Dead);
    rig.pass(2 * HOUR);
    assert!(rig.must_wait(ViewUse::Jobs));
    rig.apply_all();
    assert!(!rig.must_wait(ViewUse::Jobs));
    assert_eq!(rig.standing(timed_out), (Status::Dead, 0, 0));
    assert_eq!(rig.take_all(BOB), [reprieved, revived]);
}

#[test]
fn a_step_that_is_revived_in_part_decides_nothing() {
    let mut rig = Rig::new();
    let mut add = |step: &str, after: Option<[Arc<str>; 1]>| {
        let member = Member { flow: "f".into(), step: step.into(), after: after.map(Into::into) };
        rig.enqueue_with(|spec| spec.member = Some(Arc::new(member)))
    };
    let (parts, last) = ([(); 4].map(|()| add("part", None)), add("last", Some(["part".into()])));
    for id in &parts[1..] {
        rig.set_status(*id, Status::Dead);
    }
    let receipt = rig.hold(BOB);
    rig.commit_large(&parts[1..].iter().map(|&id| to_status(id, Status::Ready)).collect_vec());
    assert!(rig.settle(receipt, ACK));
    assert_eq!(rig.status(last), Some(Status::Pending));
    rig.apply_all();
    assert_eq!(rig.row(last).unwrap().job.finished().map(|(it, _)| it), None::<Outcome>);
}

#[test]
fn a_unique_key_is_held_before_it_is_freed() {
    let mut rig = Rig::new();
    let job = rig.new_job(|spec| spec.unique_key = Some("k".into()));
    let wanted =
        Reservation { keys: Vec::from_iter(job.spec.key()), skips_held: false, jobs: Vec::new() };
    rig.ask(ANN, Command::ReserveKeys(wanted));
    let Some(Reply::FirstId(id)) = rig.ask(ANN, Command::ReserveIds(1)) else { panic!() };
    rig.commit_large(&[Write::Insert(NewJob { id: Some(id), ..job.clone() })]);
    let refusal = Reply::Conflict(Conflict::KeyTaken);
    assert_eq!(rig.commit(vec![Write::Insert(job.clone())]), refusal);
    rig.ask(ANN, Command::Disconnect);
    assert_eq!(rig.commit(vec![Write::Insert(job)]), refusal);
}

#[test]
fn jobs_that_are_lost_in_slices_are_not_blamed_for_being_last() {
    let mut rig = Rig::new();
    rig.connect(ANN, |_| {});
    let ids = rig.enqueue_many::<{ LOSSES_PER_SLICE + 1 }>();
    rig.take_all(ANN);
    let replies = [(); 2].map(|()| rig.ask(ANN, Command::LoseSome));
    assert_eq!(replies, [Some(Reply::Known(true)), Some(Reply::Known(false))]);
    let progress = rig.row(ids[LOSSES_PER_SLICE]).unwrap().job.progress;
    assert_eq!((progress.losses, progress.was_singled_out), (1, false));
}

fn ordered_rule() -> Policy {
    Policy::StrandRule(Arc::new(crate::queue::policy::StrandRule {
        pattern: "s".into(),
        matcher: String::from("^s$").try_into().unwrap(),
        limits: Default::default(),
        position: 0,
        is_ordered: true,
        halts_on_dead: false,
    }))
}

#[test]
fn an_ordered_strand_keeps_its_order_when_a_later_piece_is_applied_first() {
    let mut rig = Rig::new();
    rig.set_policy(ordered_rule());
    let Some(Reply::FirstId(first)) = rig.ask(ANN, Command::ReserveIds(2)) else { panic!() };
    let (job, ids) =
        (rig.new_job(|spec| spec.strand = Some("s".into())), [first, JobId(first.0 + 1)]);
    rig.listen(BOB, 5);
    rig.commit_large(&ids.map(|id| Write::Insert(NewJob { id: Some(id), ..job.clone() })));
    let Some(Reply::Rows(rows)) = rig.ask(CAT, Command::Read(vec![ids[1]], Vec::new())) else {
        panic!()
    };
    assert_eq!(rows.len(), 1);
    rig.apply_all();
    assert_eq!(rig.delivered().iter().map(|(_, receipt)| receipt.id).collect_vec(), [first]);
}

#[test]
fn a_job_that_is_set_aside_still_counts_for_its_strand_and_its_queue() {
    let mut rig = Rig::new();
    let (began, queue) = (rig.now, Spec::new(rig.now).queue);
    let first = rig.enqueue_with(|spec| spec.strand = Some("s".into()));
    rig.pass(seconds(1));
    rig.enqueue_with(|spec| spec.strand = Some("s".into()));
    rig.stage(ANN, 0, &[Write::Edit(first, Edit::default())]);
    rig.set_policy(ordered_rule());
    assert_eq!(rig.take_with(BOB, |_| {}), None);
    assert_eq!(
        rig.ask(CAT, Command::OldestReady),
        Some(Reply::OldestReady([(queue.clone(), began)].into()))
    );
    assert_eq!(rig.ask(CAT, Command::CountUrgent(None)), Some(Reply::Counts([(queue, 2)].into())));
    assert_eq!(rig.commit_pieces(ANN, 1), None);
    assert_eq!(rig.ask(CAT, Command::OldestReady), Some(Reply::Busy));
    rig.apply_all();
    assert_eq!(rig.delivered()[0].1.id, first);
}

#[test]
fn the_unique_key_of_a_job_whose_deletion_has_happened_is_free() {
    let mut rig = Rig::new();
    let job = rig.new_job(|spec| spec.unique_key = Some("k".into()));
    let old = rig.insert(job.clone());
    rig.commit_large(&[Write::Delete(old)]);
    let new = rig.insert(job);
    rig.apply_all();
    assert_eq!(rig.take_all(BOB), [new]);
}

#[test]
fn a_large_commit_waits_for_another_databases_only_while_a_backup_does() {
    let mut rig = Rig::new();
    let other = DatabaseId(900_000);
    rig.set_policy(Policy::Database(Database { id: other, name: "other".into() }));
    let writes = rig.enqueue_many::<4>().map(|id| to_status(id, Status::Dead));
    rig.commit_large(&writes);

    let turn = ViewRequest::new(other, ViewUse::Turn);
    let backup = ViewRequest::new(DatabaseId::DEFAULT, ViewUse::Backup);
    assert!(rig.must_wait(ViewUse::Turn));
    assert!(!rig.engine.index_states([&turn].into_iter()).is_early_for(&turn));
    assert!(rig.engine.index_states([&turn, &backup].into_iter()).is_early_for(&turn));
    rig.engine.enter(DatabaseId::DEFAULT);
    rig.apply_all();
    let states = rig.engine.index_states([&turn, &backup].into_iter());
    assert!(!states.is_early_for(&turn) && !states.is_early_for(&backup));
}
