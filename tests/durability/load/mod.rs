//! A mixed load of real clients, which tell the history what they see.

mod beanstalkd;

use crate::history::{
    self, Answer, Class, History, Row, STRAND_CAP, Session, Sight, Time, Verb, Work,
};
use crate::support::{Client, Server, lines, soon};
use fastrand::Rng;
use itertools::Itertools;
use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;
use tokio_postgres::Error;

const CLIENTS: usize = 6;

/// The flag that a server needs for [`Load::run_both`].
pub const BEANSTALKD: &str = "--beanstalkd-listen=127.0.0.1:0";

/// Where a server speaks each protocol.
#[derive(Clone)]
pub struct Ports(String, SocketAddr);

impl Ports {
    pub fn of(server: &Server) -> Self {
        Self(server.url(), server.beanstalkd_address())
    }
}

pub struct Load {
    pub history: RefCell<History>,
    random: RefCell<Rng>,
    /// Those not settled yet. They outlive crashes and pass between clients, so many are stale.
    receipts: RefCell<Vec<String>>,
    /// By each job's name, the latest reservation that sent a `delete`, which saves no result.
    deletes: RefCell<HashMap<u64, String>>,
    /// Large payloads are cut from it. It is random, so that the store cannot compress it away.
    filler: String,
}

impl Load {
    /// One job in eight has a payload of up to `large_bytes`.
    pub fn new(seed: u64, large_bytes: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let filler = std::iter::repeat_with(|| random.alphanumeric()).take(large_bytes).collect();
        Self {
            history: RefCell::default(),
            random: random.into(),
            receipts: RefCell::default(),
            deletes: RefCell::default(),
            filler,
        }
    }

    /// For another future of the same past.
    pub fn fork(&self) -> Self {
        Self { history: self.history.clone(), filler: self.filler.clone(), ..Self::new(0, 0) }
    }

    /// The statement to run first.
    pub fn preparation() -> String {
        format!("INSERT INTO strand_rules VALUES ('.*', {STRAND_CAP})")
    }

    pub async fn prepare(server: &Server) {
        server.connect().await.run(&Self::preparation()).await;
    }

    fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().usize(..bound)
    }

    fn padding(&self, name: u64) -> &str {
        &self.filler[..name.wrapping_mul(2_654_435_761) as usize
            % if name.is_multiple_of(8) { self.filler.len() } else { 300 }]
    }

    /// Returns when the server has gone.
    pub async fn run(&self, url: &str) {
        let client = async |number: usize| {
            while self.session(url, number.is_multiple_of(2)).await.is_ok() {}
        };
        futures::future::join_all((0..CLIENTS).map(client)).await;
    }

    /// The same, with clients of both protocols.
    pub async fn run_both(&self, Ports(url, address): &Ports) {
        tokio::join!(self.run(url), self.run_beanstalkd(*address));
    }

    /// The clients then leave, in the midst of what they are doing.
    pub async fn run_for(&self, url: &str, events: u64) {
        tokio::select! {
            () = self.run(url) => panic!("the server has gone"),
            () = self.progress(events) => {}
        }
    }

    /// Ends without a goodbye, perhaps while it holds jobs.
    async fn session(&self, url: &str, is_durable: bool) -> Result<(), Error> {
        let (began, session) = (self.now(), self.history.borrow_mut().connect());
        let mut client = Client::try_connect(url).await?;
        let (sync, prefetch) = (if is_durable { "on" } else { "off" }, self.below(3));
        client
            .batch_execute(&format!(
                "SET synchronous_commit = {sync}; SET jobwire.prefetch = {prefetch}; LISTEN jobs"
            ))
            .await?;
        for _ in 0..self.below(200) {
            while let Ok(pushed) = client.notifications.try_recv() {
                let fields = pushed
                    .payload()
                    .split(['"', ':', ','])
                    .filter(|part| !part.is_empty())
                    .take(30)
                    .collect_vec();
                let after =
                    |key| fields[fields.iter().position(|field| *field == key).unwrap() + 1].trim();
                self.receive(began, Some(session), [after("name"), after("id"), after("receipt")]);
            }
            let classes =
                (0..1 + self.below(4)).map(|_| history::class(self.below(256) as u8)).collect_vec();
            let held = self.receipts.borrow().len();
            match self.below(22) {
                0..3 => self.commit(&client, &classes, None, is_durable).await?,
                20.. => self.read(&client).await?,
                choice if choice < 6 || held == 0 => {
                    let asked = self.now();
                    self.take(&client, Some(session).filter(|_| choice % 2 == 0)).await?;
                    self.history.borrow_mut().note_alive(session, asked);
                }
                choice => {
                    let verb =
                        [Verb::Ack, Verb::Ack, Verb::Ack, Verb::Fail, Verb::Release, Verb::Touch]
                            [self.below(6)];
                    let receipt = self.receipts.borrow_mut().swap_remove(self.below(held));
                    self.receipts
                        .borrow_mut()
                        .extend((verb == Verb::Touch || choice == 6).then(|| receipt.clone()));
                    let chained = if verb == Verb::Ack && choice < 9 { &classes[..] } else { &[] };
                    self.commit(&client, chained, Some((receipt, verb)), is_durable).await?;
                }
            }
        }
        Ok(())
    }

    fn now(&self) -> Time {
        self.history.borrow_mut().tick()
    }

    fn receive(&self, asked: Time, holder: Option<Session>, [name, id, receipt]: [&str; 3]) {
        let job = (name.parse().unwrap(), id.parse().unwrap());
        self.history.borrow_mut().receive(asked, holder, job, receipt.into(), Work::default());
        self.receipts.borrow_mut().push(receipt.into());
    }

    /// Without a holder, it takes a lease.
    async fn take(&self, client: &Client, holder: Option<Session>) -> Result<usize, Error> {
        let (asked, tenure) = (self.now(), holder.map_or("LEASE '1s'", |_| "HOLD"));
        let sql =
            format!("SELECT payload ->> 'name', id, receipt FROM jobs LIMIT 4 FOR TAKE {tenure}");
        let taken = lines(&client.simple_query(&sql).await?);
        let jobs = taken.lines().map(|job| job.split('|').collect_array().unwrap());
        Ok(jobs.map(|job| self.receive(asked, holder, job)).count())
    }

    /// Looks at the job that any client last changed. A range makes it a query of the store.
    async fn read(&self, client: &Client) -> Result<(), Error> {
        let Some((name, id)) = self.history.borrow().latest else { return Ok(()) };
        let sql = format!(
            "SELECT CASE WHEN worker LIKE 'beanstalkd %' THEN 'reserved' ELSE status END, receipt
             FROM jobs WHERE id >= {id} AND id < {id} + 1"
        );
        let asked = self.now();
        let sight = match lines(&client.simple_query(&sql).await?).split_once('|') {
            None => Sight::Absent,
            // Its client never learns this receipt.
            Some(("reserved", _)) => return Ok(()),
            Some(("completed", _)) => Sight::Completed,
            Some(("in_flight", receipt)) => Sight::InFlight(receipt.into()),
            Some(_) => Sight::Waiting,
        };
        self.history.borrow_mut().read(asked, name, sight);
        Ok(())
    }

    async fn commit(
        &self,
        client: &Client,
        classes: &[Class],
        settles: Option<(String, Verb)>,
        is_durable: bool,
    ) -> Result<(), Error> {
        let (number, request) = self.history.borrow_mut().send(classes, settles, is_durable);
        let settlement = request.settles.iter().map(|(receipt, verb)| match verb {
            Verb::Ack => format!("SELECT ack('{receipt}', '\"{receipt}\"')"),
            Verb::Fail => format!("SELECT fail('{receipt}', 'oops')"),
            Verb::Release => format!("SELECT release('{receipt}')"),
            Verb::Yield => format!("SELECT yield('{receipt}')"),
            Verb::Touch => format!("SELECT touch('{receipt}')"),
        });
        let inserts = request.jobs.iter().map(|&(name, class)| {
            let (strand, key) = match class {
                Class::Plain | Class::Dependant => ("NULL".into(), "NULL".into()),
                Class::Strand(strand) => (strand.to_string(), "NULL".into()),
                Class::Key(key) => ("NULL".into(), key.to_string()),
            };
            let place = request.place_in_flow(name).map_or("NULL, NULL, NULL".into(), |(flow, after)| {
                format!("'{flow}', '{name}', '{{{}}}'", after.iter().join(","))
            });
            format!(
                "INSERT INTO jobs (type, flow, step, after, strand, unique_key, max_attempts, backoff_base, backoff_exponent, backoff_jitter, payload)
                 VALUES ('t', {place}, {strand}, {key}, 1000000, '0', 0, '0', '{{\"name\": {name}, \"padding\": \"{}\"}}') RETURNING id",
                self.padding(name)
            )
        });
        // The statements of one query are one transaction.
        let (answer, ids) = match client
            .simple_query(&settlement.chain(inserts).join(";"))
            .await
            .map(|messages| lines(&messages))
        {
            Ok(stale) if stale == "f" => (Answer::Refused, Vec::new()),
            Ok(printed) => {
                (Answer::Confirmed, printed.lines().filter_map(|id| id.parse().ok()).collect())
            }
            Err(error) => match error.code().map(|state| state.code()) {
                Some("23505" | "40001" | "40P01" | "53100") => (Answer::Refused, Vec::new()),
                Some("57P01") => {
                    self.history.borrow_mut().dismiss(number);
                    return Err(error);
                }
                None | Some("08007") => return Err(error),
                _ => panic!("{error:?}"),
            },
        };
        self.history.borrow_mut().hear(number, answer, ids);
        Ok(())
    }

    /// Drains the queue, and checks the history against every row. Gives how many jobs had to last.
    pub async fn audit(&self, server: &Server) -> usize {
        let (client, session) = (server.connect().await, self.history.borrow_mut().connect());
        client.run("SET synchronous_commit = off").await;
        self.receipts.borrow_mut().clear();
        let mut last_taken = std::time::Instant::now();
        // A lease or a backoff lasts a second, so a job that takes much longer to come is stuck.
        while last_taken.elapsed() < Duration::from_secs(20) {
            if soon(self.take(&client, Some(session))).await.unwrap() > 0 {
                last_taken = std::time::Instant::now();
            } else if client.run("SELECT count(*) FROM jobs WHERE status <> 'completed'").await
                == "0"
            {
                break;
            } else {
                // A job that was put has the default backoff and attempts.
                let failed = "type = 'message' AND status IN ('retrying', 'dead')";
                client.run(&format!("UPDATE jobs SET status = 'ready' WHERE {failed}")).await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            let receipts = self.receipts.take().into_iter();
            let acks =
                receipts.map(|receipt| self.commit(&client, &[], Some((receipt, Verb::Ack)), true));
            soon(futures::future::try_join_all(acks)).await.unwrap();
        }
        let sql = "SELECT id, payload ->> 'name', result #>> '{}', md5(payload ->> 'padding'), status FROM jobs";
        let row = |line: &str| {
            let [id, name, acked_by, digest, status] = line.split('|').collect_array().unwrap();
            let name = name.parse().unwrap();
            assert_eq!(
                digest,
                format!("{:x}", md5::compute(self.padding(name))),
                "the payload of job {id} has changed"
            );
            Row {
                work: Work::default(),
                id: id.parse().unwrap(),
                name,
                acked_by: match (status, acked_by) {
                    ("completed", "NULL") => Some(self.deletes.borrow()[&name].clone()),
                    (_, "NULL") => None,
                    (_, receipt) => Some(receipt.into()),
                },
            }
        };
        let rows = client.run(sql).await.lines().map(row).collect_vec();
        let history = self.history.borrow();
        history.check(&rows).unwrap();
        history.promised_jobs()
    }

    /// Returns once the history is this much longer.
    pub async fn progress(&self, events: u64) {
        let (start, mut polls) = (self.history.borrow_mut().tick(), 1);
        while self.history.borrow_mut().tick() - polls < start + events {
            tokio::time::sleep(Duration::from_millis(1)).await;
            polls += 1;
        }
    }
}
