//! A client that enqueues, takes, listens and settles at random, and tells the history what it sees.

use crate::queue::engine::{
    Command, Commit, CommittedView, Edit, Event, NewJob, Piece, Reply, Scope, Settlement,
    Subscription, Take, Write,
};
use crate::queue::history::{
    self, Answer, Class, History, Name, Row, STRAND_CAP, Session, Sight, Time, Verb, Work,
};
use crate::queue::job::{
    Backoff, Blob, BlobField, ClientId, DatabaseId, Interval, Job, JobId, JobRow, Member, Receipt,
    Spec, Tenure, Timestamp,
};
use crate::queue::policy::{Limits, Policy, StrandRule};
use crate::queue::runtime::{Events, Request};
use fastrand::Rng;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

/// Each job of a large commit is a piece.
const LARGE_JOBS: usize = 6;

/// A single server, or a node of a cluster.
pub trait Service {
    const HAS_VIEWS: bool;

    fn now(&self) -> Timestamp;
    fn is_restored(&self) -> bool;
    fn next_client(&mut self) -> ClientId;
    fn post(&mut self, request: Request);

    fn ask(&mut self, client: ClientId, command: Command) -> oneshot::Receiver<Reply> {
        let (replier, reply) = oneshot::channel();
        self.post(Request::Command(DatabaseId::DEFAULT, client, command, Some(replier)));
        reply
    }

    fn view(&mut self) -> oneshot::Receiver<CommittedView> {
        let (replier, view) = oneshot::channel();
        self.post(Request::View(DatabaseId::DEFAULT.into(), replier));
        view
    }
}

/// One connection, with at most one command that it waits for.
pub struct Client {
    id: ClientId,
    session: Session,
    began: Time,
    mailbox: Events,
    pending: Option<(Time, Asked, oneshot::Receiver<Reply>)>,
    viewing: Option<(Time, (Name, u64), oneshot::Receiver<CommittedView>)>,
    /// Those that it has yet to settle. They outlive its connection, so many are stale.
    receipts: Vec<Receipt>,
    /// The job that its next act merges into.
    merge_base: Option<JobRow>,
    /// The first of the ids that its next act enqueues in a large commit.
    reserved: Option<JobId>,
}

enum Asked {
    /// The request's number in the history, and how many jobs it has.
    Commit(usize, usize),
    /// The ids for a large commit, and then that commit, with its number in the history.
    Ids,
    Large(usize, JobId),
    Take,
    Read(Name),
    /// The read of a job that is to be merged into, and then the merge.
    MergeBase,
    Merge,
}

/// The rule that the checker expects.
pub fn strand_rule() -> Policy {
    let limits = Limits { max_in_flight: Some(STRAND_CAP as u32), ..Limits::default() };
    let matcher = String::new().try_into().unwrap();
    Policy::StrandRule(
        StrandRule {
            pattern: "".into(),
            matcher,
            limits,
            position: 0,
            is_ordered: false,
            halts_on_dead: false,
        }
        .into(),
    )
}

pub fn row(job: &Job) -> Row {
    let acked_by = job.progress.result.as_ref().and_then(Blob::text).map(|it| it.to_string());
    Row { id: job.id.0, name: job.spec.kind.parse().unwrap(), acked_by, work: work(job) }
}

/// A merge adds a 2 to the payload.
fn work(job: &Job) -> Work {
    let merges = job.spec.payload.text().map_or(0, |text| text.matches('2').count());
    Work { merges, stage: job.progress.stage }
}

fn sight(row: Option<&JobRow>) -> Sight {
    match row.map(|row| (row.job.finished(), row.job.receipt())) {
        None => Sight::Absent,
        Some((Some(_), _)) => Sight::Completed,
        Some((_, Some(receipt))) => Sight::InFlight(receipt.to_string()),
        Some(_) => Sight::Waiting,
    }
}

fn new_job(now: Timestamp, request: &history::Request, (name, class): (Name, Class)) -> NewJob {
    let mut spec = Spec { kind: name.to_string().into(), max_attempts: u32::MAX, ..Spec::new(now) };
    let second = Interval::from_micros(1_000_000);
    spec.backoff = Backoff { base: second, exponent: 0.0, jitter: second };
    spec.timeout = (name % 5 == 0).then(|| Interval::from_micros(2_000_000));
    if name % 7 == 0 {
        spec.payload = Blob::Inline("1".repeat(1100).into());
    }
    match class {
        Class::Plain | Class::Dependant => spec.queue = ["a", "b"][name as usize % 2].into(),
        Class::Strand(strand) => spec.strand = Some(strand.to_string().into()),
        Class::Key(key) => spec.unique_key = Some(key.to_string().into()),
    }
    spec.member = request.place_in_flow(name).map(|(flow, after)| {
        let text = |name: Name| Arc::from(name.to_string());
        Arc::new(Member {
            flow: text(flow),
            step: text(name),
            after: Some(after.into_iter().map(text).collect()),
        })
    });
    NewJob {
        placing: Default::default(),
        id: None,
        spec: Arc::new(spec),
        run_at: now.after(Duration::from_millis(name % 3 * 200)),
    }
}

impl Client {
    pub fn connect(server: &mut impl Service, history: &mut History) -> Self {
        let (id, (sender, mailbox)) = (server.next_client(), mpsc::unbounded_channel());
        server.post(Request::Attach(id, sender));
        server.ask(id, Command::Subscribe(Subscription::default()));
        let (session, began) = (history.connect(), history.tick());
        Self {
            id,
            session,
            began,
            mailbox,
            pending: None,
            viewing: None,
            receipts: Vec::new(),
            merge_base: None,
            reserved: None,
        }
    }

    pub fn is_cut_off(&self) -> bool {
        self.mailbox.is_closed()
    }

    /// It forgets half of its jobs, which only the server can then bring back.
    pub fn reconnect(&mut self, server: &mut impl Service, history: &mut History) {
        let receipts = self.receipts[..self.receipts.len() / 2].to_vec();
        // After a crash, the id may be another's.
        if !self.is_cut_off() {
            server.ask(self.id, Command::Disconnect);
        }
        *self = Self { receipts, ..Self::connect(server, history) };
    }

    pub fn listen(&mut self, history: &mut History) {
        while let Ok(events) = self.mailbox.try_recv() {
            for event in events {
                let Event::Pushed(job) = event else { panic!("{event:?}") };
                self.receive(history, self.began, &job);
            }
        }
        if let Some((asked, (name, id), view)) = &mut self.viewing
            && let Ok(view) = view.try_recv()
        {
            history.read(*asked, *name, sight(view.job(JobId(*id)).unwrap().as_ref()));
            self.viewing = None;
        }
        let Some(reply) = self.pending.as_mut().and_then(|(.., reply)| reply.try_recv().ok())
        else {
            return;
        };
        let (asked, what, _) = self.pending.take().unwrap();
        match (what, reply) {
            (Asked::Commit(number, _) | Asked::Large(number, _), Reply::Dismissed) => {
                return history.dismiss(number);
            }
            (_, Reply::Dismissed) => return,
            (Asked::Take, Reply::Taken(jobs)) => {
                for job in jobs.iter() {
                    self.receive(history, asked, job);
                }
            }
            (Asked::MergeBase, Reply::Rows(mut rows)) => {
                self.merge_base = rows.pop().filter(|row| row.job.finished().is_none());
            }
            (Asked::Merge, _) => {}
            (Asked::Read(name), Reply::Rows(rows)) => {
                history.read(asked, name, sight(rows.first()))
            }
            (Asked::Commit(number, jobs), Reply::Committed { first_id, settled })
                if settled != [false] =>
            {
                history.hear(number, Answer::Confirmed, (first_id.0..).take(jobs).collect());
            }
            (Asked::Ids, Reply::FirstId(first)) => self.reserved = Some(first),
            (Asked::Large(number, first), Reply::Committed { .. }) => {
                history.hear(number, Answer::Confirmed, (first.0..).take(LARGE_JOBS).collect());
            }
            (Asked::Commit(number, _) | Asked::Large(number, _), _) => {
                history.hear(number, Answer::Refused, Vec::new())
            }
            (_, reply) => panic!("{reply:?}"),
        }
        history.note_alive(self.session, asked);
    }

    fn receive(&mut self, history: &mut History, asked: Time, job: &Job) {
        let receipt = job.receipt().unwrap();
        assert!(job.spec.payload.text().is_some(), "a job went out without its payload");
        let is_held = !job.delivery().unwrap().is_leased() && job.spec.timeout.is_none();
        let named = (job.spec.kind.parse().unwrap(), job.id.0);
        history.receive(
            asked,
            is_held.then_some(self.session),
            named,
            receipt.to_string(),
            work(job),
        );
        self.receipts.push(receipt);
    }

    /// Looks at the job that any client last changed.
    fn read<S: Service>(&mut self, server: &mut S, history: &mut History, random: &mut Rng) {
        let Some((name, id)) = history.latest else { return };
        if S::HAS_VIEWS && random.bool() {
            self.viewing = Some((history.tick(), (name, id), server.view()));
        } else {
            let reply = server.ask(self.id, Command::Read(vec![JobId(id)], Vec::new()));
            self.pending = Some((history.tick(), Asked::Read(name), reply));
        }
    }

    /// Merges are kept to some of the small jobs, as the checker cannot order those.
    fn start_merge(&mut self, server: &mut impl Service, history: &mut History) {
        let Some((_, id)) = history.latest.filter(|(name, _)| name % 3 == 0 && name % 7 != 0)
        else {
            return;
        };
        let reply = server.ask(self.id, Command::Read(vec![JobId(id)], vec![BlobField::Payload]));
        self.pending = Some((history.tick(), Asked::MergeBase, reply));
    }

    fn merge(&mut self, server: &mut impl Service, history: &mut History, base: &JobRow) {
        let Job { id, spec, .. } = &base.job;
        history.merged.insert(spec.kind.parse().unwrap());
        let payload = Blob::Inline(format!("{}2", spec.payload.text().unwrap()).into());
        let spec = Some(Arc::new(Spec { payload, ..Spec::clone(spec) }));
        let commit = Commit {
            writes: vec![Write::Edit(*id, Edit { spec, is_new_work: true, ..Edit::default() })],
            expected: vec![(*id, base.version())],
            ..Commit::default()
        };
        let reply = server.ask(self.id, Command::Commit(commit));
        self.pending = Some((history.tick(), Asked::Merge, reply));
    }

    pub fn act(&mut self, server: &mut impl Service, history: &mut History, random: &mut Rng) {
        if self.pending.is_some() {
            return drop(server.ask(self.id, Command::StopWaiting));
        }
        let (durable, lease) = (random.bool(), Duration::from_millis(random.u64(100..5000)));
        let tenure = if random.bool() { Tenure::Held } else { Tenure::Leased(lease) };
        let classes: Vec<_> = (0..random.u8(1..4)).map(|_| history::class(random.u8(..))).collect();
        match random.u8(..24) {
            0..4 if server.is_restored() || !classes.contains(&Class::Dependant) => {
                self.commit(server, history, &classes, None, durable)
            }
            // A real client holds back all but enqueues until then.
            _ if !server.is_restored() => {}
            _ if let Some(base) = self.merge_base.take() => self.merge(server, history, &base),
            _ if let Some(first) = self.reserved.take() => {
                self.commit_large(server, history, first, random)
            }
            19 => {
                self.pending = Some((
                    history.tick(),
                    Asked::Ids,
                    server.ask(self.id, Command::ReserveIds(LARGE_JOBS)),
                ))
            }
            4 => {
                let wish = Subscription {
                    all_queues: true,
                    prefetch: random.u32(..4),
                    tenure,
                    durable,
                    ..Subscription::default()
                };
                server.ask(self.id, Command::Subscribe(wish));
            }
            5..9 => self.take(server, history, tenure, random.bool(), durable),
            20..22 => self.read(server, history, random),
            22.. => self.start_merge(server, history),
            _ if self.receipts.is_empty() => {}
            choice => {
                let place = random.usize(..self.receipts.len());
                let verb = random
                    .choice([
                        Verb::Ack,
                        Verb::Ack,
                        Verb::Fail,
                        Verb::Release,
                        Verb::Yield,
                        Verb::Touch,
                    ])
                    .unwrap();
                let receipt = if verb == Verb::Touch || choice == 9 {
                    self.receipts[place]
                } else {
                    self.receipts.remove(place)
                };
                let chained = if verb == Verb::Ack && choice < 13 { &classes[..] } else { &[] };
                self.commit(server, history, chained, Some((receipt, verb)), durable);
            }
        }
    }

    /// Acks a job, or else looks for more. False if it has none.
    pub fn wind_down(&mut self, server: &mut impl Service, history: &mut History) -> bool {
        self.listen(history);
        let has_jobs = !self.receipts.is_empty();
        if self.pending.is_some() {
            server.ask(self.id, Command::StopWaiting);
        } else if server.is_restored() {
            match self.receipts.pop() {
                Some(receipt) => {
                    self.commit(server, history, &[], Some((receipt, Verb::Ack)), true)
                }
                None => self.take(server, history, Tenure::Held, false, true),
            }
        }
        has_jobs
    }

    fn take(
        &mut self,
        server: &mut impl Service,
        history: &mut History,
        tenure: Tenure,
        wait: bool,
        durable: bool,
    ) {
        let take = Take {
            scope: Scope::default(),
            expected: Default::default(),
            room_bytes: usize::MAX,
            limit: 3,
            tenure,
            wait,
            durable,
        };
        self.pending =
            Some((history.tick(), Asked::Take, server.ask(self.id, Command::Take(take))));
    }

    /// A new leader that lacks any of the pieces refuses the commit.
    fn commit_large(
        &mut self,
        server: &mut impl Service,
        history: &mut History,
        first: JobId,
        random: &mut Rng,
    ) {
        let classes = std::iter::repeat_with(|| history::class(random.u8(..)));
        let classes = classes.filter(|class| matches!(class, Class::Plain | Class::Strand(_)));
        let classes: Vec<_> = classes.take(LARGE_JOBS).collect();
        let durable = random.bool();
        let (number, request) = history.send(&classes, None, durable);
        for (place, &job) in (0..).zip(&request.jobs) {
            let id = Some(JobId(first.0 + u64::from(place)));
            let writes = vec![Write::Insert(NewJob { id, ..new_job(server.now(), &request, job) })];
            server.ask(self.id, Command::Stage(Piece { place, writes, expected: Vec::new() }));
        }
        let commit = Commit { pieces: LARGE_JOBS, durable, ..Commit::default() };
        let reply = server.ask(self.id, Command::Commit(commit));
        self.pending = Some((history.tick(), Asked::Large(number, first), reply));
        server.ask(self.id, Command::Unstage);
    }

    fn commit(
        &mut self,
        server: &mut impl Service,
        history: &mut History,
        classes: &[Class],
        settles: Option<(Receipt, Verb)>,
        durable: bool,
    ) {
        let (number, request) = history.send(
            classes,
            settles.map(|(receipt, verb)| (receipt.to_string(), verb)),
            durable,
        );
        let settlement = settles.map(|(receipt, verb)| {
            let how = match verb {
                Verb::Ack => Settlement::Ack { result: Some(receipt.to_string().into()) },
                Verb::Fail => {
                    Settlement::Fail { error: None, backtrace: None, retry_at: Some(server.now()) }
                }
                Verb::Release => Settlement::Release { delay: Duration::ZERO },
                Verb::Yield => {
                    Settlement::Yield { checkpoint: None, after: None, delay: Duration::ZERO }
                }
                Verb::Touch => Settlement::Touch { checkpoint: None },
            };
            Write::Settle(receipt, how)
        });
        let writes = settlement
            .into_iter()
            .chain(
                request.jobs.iter().map(|&job| Write::Insert(new_job(server.now(), &request, job))),
            )
            .collect();
        let commit = Command::Commit(Commit { writes, durable, ..Commit::default() });
        self.pending = Some((
            history.tick(),
            Asked::Commit(number, classes.len()),
            server.ask(self.id, commit),
        ));
    }
}
