//! A client that enqueues, takes, listens and settles at random, and tells the history what it sees.

use super::history::{self, Answer, Class, History, Name, Time, Verb};
use super::server::Server;
use crate::engine::{
    Command, Commit, Event, NewJob, Reply, Scope, Settlement, Subscription, Take, Write,
};
use crate::job::{Blob, ClientId, Interval, Job, Receipt, Spec, Tenure, Timestamp};
use crate::runtime::Mailbox;
use fastrand::Rng;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

pub struct Client {
    id: ClientId,
    mailbox: Mailbox,
    pending: Option<(Asked, oneshot::Receiver<Reply>)>,
    /// Those that it has yet to settle. They outlive its connection, so many are stale.
    receipts: Vec<Receipt>,
}

enum Asked {
    /// The request's number in the history, and how many jobs it has.
    Commit(usize, usize),
    Take(Time),
}

fn new_job(now: Timestamp, (name, class): (Name, Class)) -> Write {
    let mut spec = Spec { kind: name.to_string().into(), max_attempts: u32::MAX, ..Spec::new(now) };
    spec.backoff.exponent = 0.0;
    spec.timeout = (name % 5 == 0).then(|| Interval::from_micros(2_000_000));
    if name % 7 == 0 {
        spec.payload = Blob::Inline("1".repeat(1100).into());
    }
    match class {
        Class::Plain => spec.queue = ["a", "b"][name as usize % 2].into(),
        Class::Strand(strand) => spec.strand = Some(strand.to_string().into()),
        Class::Key(key) => spec.unique_key = Some(key.to_string().into()),
    }
    Write::Insert(NewJob {
        id: None,
        spec: Arc::new(spec),
        run_at: now.after(Duration::from_millis(name % 3 * 200)),
    })
}

impl Client {
    pub fn connect(server: &mut Server, receipts: Vec<Receipt>) -> Self {
        let (id, mailbox) = server.attach();
        server.ask(id, Command::Subscribe(Subscription::default()));
        Self { id, mailbox, pending: None, receipts }
    }

    /// It forgets half of its jobs, which only the server can then bring back.
    pub fn reconnect(&mut self, server: &mut Server) {
        self.receipts.truncate(self.receipts.len() / 2);
        // After a crash, the id may be another's.
        if !self.mailbox.is_closed() {
            server.ask(self.id, Command::Disconnect);
        }
        *self = Self::connect(server, std::mem::take(&mut self.receipts));
    }

    pub fn listen(&mut self, history: &mut History) {
        while let Ok(events) = self.mailbox.try_recv() {
            for event in events {
                let Event::Pushed { job, .. } = event else { panic!("{event:?}") };
                self.receive(history, 0, &job);
            }
        }
        let Some(reply) = self.pending.as_mut().and_then(|(_, reply)| reply.try_recv().ok()) else {
            return;
        };
        match (self.pending.take().unwrap().0, reply) {
            (Asked::Take(asked), Reply::Taken(jobs)) => {
                jobs.iter().for_each(|job| self.receive(history, asked, job))
            }
            (Asked::Commit(number, jobs), Reply::Committed { first_id, settled })
                if settled != [false] =>
            {
                history.hear(number, Answer::Confirmed, (first_id.0..).take(jobs).collect());
            }
            (Asked::Commit(number, _), _) => history.hear(number, Answer::Refused, Vec::new()),
            (_, reply) => panic!("{reply:?}"),
        }
    }

    fn receive(&mut self, history: &mut History, asked: Time, job: &Job) {
        let receipt = job.receipt().unwrap();
        assert!(job.spec.payload.text().is_some(), "a job went out without its payload");
        history.receive(asked, job.spec.kind.parse().unwrap(), job.id.0, receipt.to_string());
        self.receipts.push(receipt);
    }

    pub fn act(&mut self, server: &mut Server, history: &mut History, random: &mut Rng) {
        if self.pending.is_some() {
            return drop(server.ask(self.id, Command::StopWaiting));
        }
        let (durable, lease) = (random.bool(), Duration::from_millis(random.u64(100..5000)));
        let tenure = if random.bool() { Tenure::Held } else { Tenure::Leased(lease) };
        let classes: Vec<_> = (0..random.u8(1..4)).map(|_| history::class(random.u8(..))).collect();
        match random.u8(..20) {
            0..4 => self.commit(server, history, &classes, None, durable),
            // A session holds back all but enqueues until then.
            _ if !server.is_restored() => {}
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
            _ if self.receipts.is_empty() => {}
            choice => {
                let place = random.usize(..self.receipts.len());
                let verb = random
                    .choice([Verb::Ack, Verb::Ack, Verb::Fail, Verb::Release, Verb::Touch])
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
    pub fn wind_down(&mut self, server: &mut Server, history: &mut History) -> bool {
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
        server: &mut Server,
        history: &mut History,
        tenure: Tenure,
        wait: bool,
        durable: bool,
    ) {
        let take = Take {
            scope: Scope::default(),
            expected: Default::default(),
            limit: 3,
            tenure,
            wait,
            durable,
        };
        self.pending =
            Some((Asked::Take(history.tick()), server.ask(self.id, Command::Take(take))));
    }

    fn commit(
        &mut self,
        server: &mut Server,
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
                    Settlement::Fail { error: None, backtrace: None, retry_at: Some(server.now) }
                }
                Verb::Release => Settlement::Release { delay: Duration::ZERO },
                Verb::Touch => Settlement::Touch { checkpoint: None },
            };
            Write::Settle(receipt, how)
        });
        let writes = settlement
            .into_iter()
            .chain(request.jobs.iter().map(|&job| new_job(server.now, job)))
            .collect();
        let commit = Command::Commit(Commit { writes, durable, ..Commit::default() });
        self.pending = Some((Asked::Commit(number, classes.len()), server.ask(self.id, commit)));
    }
}
