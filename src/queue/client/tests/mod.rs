//! The queue as a front end uses it, with no SQL: a real store and engine, behind [`Client`].

mod access;
mod delivery;
mod limits;
mod transactions;

use super::*;
use crate::queue::job::{Blob, Job, JobId, JobRow, Spec, Status};
use crate::queue::policy::{Kind, Policy, Roles, User, Verifier};
use crate::queue::{Config, Edit, NewJob, Scope, now};
use std::future::poll_fn;
use std::time::Duration;
use tempfile::TempDir;

const ACK: Settlement = Settlement::Ack { result: None };
const MAX_CLIENTS: usize = 10;

struct Server {
    queue: Arc<Queue>,
    engine: tokio::task::JoinHandle<anyhow::Result<()>>,
    folder: TempDir,
}

impl Server {
    async fn start() -> Self {
        Self::start_in(TempDir::new().unwrap(), |_| {}).await
    }

    async fn start_in(folder: TempDir, adjust: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config {
            data_dir: folder.path().join("data"),
            cluster: None,
            is_read_only: false,
            keep_completed: Duration::MAX,
            write_memory_bytes: 64 << 20,
            buffer_memory_bytes: 1 << 30,
            store_memory_bytes: 16 << 20,
            job_cache_bytes: 1 << 20,
            disk_reserve_bytes: Some(0),
            first_admin: None,
        };
        adjust(&mut config);
        let (queue, engine) = Queue::start(&config, MAX_CLIENTS, None, None).await.unwrap();
        Self { queue, engine, folder }
    }

    /// Its clients must have been dropped.
    async fn restart(self, adjust: impl FnOnce(&mut Config)) -> Self {
        let Self { queue, engine, folder } = self;
        queue.stop();
        engine.await.unwrap().unwrap();
        drop(queue);
        // The store's threads keep its lock until they notice.
        let lock = std::fs::File::open(folder.path().join("data/LOCK")).unwrap();
        tokio::task::spawn_blocking(move || lock.lock().unwrap()).await.unwrap();
        Self::start_in(folder, adjust).await
    }

    fn try_connect(&self, user: &str, proof: Proof) -> Result<(Client, Mailbox)> {
        let address = ([127, 0, 0, 1], 1).into();
        self.queue.connect(Credentials {
            user: user.into(),
            proof,
            database: "jobs".into(),
            address,
        })
    }

    fn connect(&self) -> (Client, Mailbox) {
        self.try_connect("anyone", Proof::None).unwrap()
    }
}

fn purpose() -> Purpose {
    Purpose { command: "TEST", relation: None, statement: "".into(), rest_digest: None }
}

fn job_with(change: impl FnOnce(&mut Spec)) -> NewJob {
    let mut spec = Spec { kind: "test".into(), ..Spec::new(now()) };
    change(&mut spec);
    let run_at = spec.created_at;
    NewJob::new(Arc::new(spec), run_at)
}

fn jobs(count: usize) -> Vec<NewJob> {
    vec![job_with(|_| {}); count]
}

fn job_of_bytes(bytes: usize) -> NewJob {
    job_with(|spec| spec.payload = Blob::Inline("1".repeat(bytes).into()))
}

fn subscription(prefetch: u32) -> Subscription {
    Subscription { all_queues: true, prefetch, ..Subscription::default() }
}

async fn try_take(client: &mut Client, limit: usize) -> Result<Taken> {
    client.take(Scope::default(), TakeOptions { limit, lease: None }, Duration::ZERO).await
}

/// Takes one job, and hands it on.
async fn take(client: &mut Client) -> Receipt {
    let mut taken = try_take(client, 1).await.unwrap();
    taken.unsent.note_sent();
    taken.jobs[0].receipt().unwrap()
}

async fn settle(client: &mut Client, receipt: Receipt, how: Settlement) -> Result<bool> {
    Ok(client.settle(vec![(receipt, how)]).await?.await?[0])
}

async fn read(client: &mut Client, id: u64) -> Option<JobRow> {
    let view = client.view(Extras::default()).await.unwrap();
    view.job(JobId(id), &crate::queue::job::BlobField::ALL).unwrap()
}

/// The job's status, and how many of its deliveries have been lost.
async fn fate(client: &mut Client, id: u64) -> (Status, u32) {
    read(client, id).await.map(|row| (row.status, row.job.progress.losses)).unwrap()
}

async fn set_status(client: &mut Client, before: JobRow, status: Status) -> Result<bool> {
    let (change, _) =
        JobChange::edit(before, Edit { status: Some(status), ..Edit::default() }, now())?;
    let mut edits = Edits::new(purpose());
    client.add_edit(&mut edits, change, (), 0)?;
    Ok(client.apply_edits(&mut edits).await?.is_none())
}

async fn next_job(mailbox: &mut Mailbox) -> Job {
    loop {
        match mailbox.pop() {
            Some(Push::Job(job)) => return *job,
            Some(Push::Revoked(..)) => panic!("a job was revoked"),
            None => poll_fn(|cx| mailbox.poll_arrival(cx)).await.unwrap(),
        }
    }
}
