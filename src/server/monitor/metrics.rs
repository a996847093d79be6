//! The metrics, gathered anew for each scrape. `docs/operations.md` lists them.

use super::process;
use crate::queue::job::{Activity, DatabaseId, Histogram, Status, Timestamp};
use crate::queue::{self, Backlog, MAX_LABELS, Meters, NodeStatus, Queue, Totals};
use anyhow::Result;
use itertools::Itertools;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::{MetricType, counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry as Page;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;
use tokio::time::timeout;

const QUEUES_TIMEOUT: Duration = Duration::from_secs(3);
const METERS_TIMEOUT: Duration = Duration::from_secs(3);
/// Stands for the queues beyond the limit.
const OTHERS: &str = "(other)";

type Labels = Vec<(&'static str, String)>;
type FloatGauge = Gauge<f64, AtomicU64>;
type Gauges = Family<Labels, FloatGauge>;

/// The page, in OpenMetrics text. A part that does not answer in time is left out.
pub async fn render(queue: &Queue) -> Result<String> {
    let mut page = Page::default();
    // Counts that are partly restored would look like a drain. And these wait for the disk, whose
    // stall the other metrics should show.
    if queue.is_restored()
        && let Ok(backlogs) = timeout(QUEUES_TIMEOUT, queue.backlogs()).await
    {
        add_queues(&mut page, &backlogs);
    }
    // A cluster's node does not answer while it reads its jobs.
    if let Ok(meters) = timeout(METERS_TIMEOUT, queue.meters()).await {
        add_meters(&mut page, &meters?, &queue.users().database_names());
    }
    add_server(&mut page, queue)?;
    if let Some((nodes, version)) = queue.cluster() {
        add_cluster(&mut page, nodes, version);
    }
    let mut body = String::new();
    text::encode(&mut body, &page)?;
    Ok(body)
}

fn add_queues(page: &mut Page, backlogs: &[Backlog]) {
    let jobs = Gauges::default();
    let ages = Gauges::default();
    let pauses = Gauges::default();
    let now = queue::now();
    let all = backlogs.iter().flat_map(|it| it.queues.iter().map(move |counts| (it, counts)));
    let largest_first = all.sorted_by_cached_key(|(_, counts)| {
        -Status::UNFINISHED.into_iter().map(|status| counts.of(status)).sum::<i64>()
    });
    for (rank, (Backlog { database, policies, .. }, counts)) in largest_first.enumerate() {
        let name = if rank < MAX_LABELS { counts.queue.as_str() } else { OTHERS };
        let queue = vec![("database", database.to_string()), ("queue", name.to_owned())];
        for status in Status::ALL {
            let labels = [&queue[..], &[("status", status.name().into())]].concat();
            jobs.get_or_create(&labels).inc_by(counts.of(status) as f64);
        }
        let since = counts.oldest_ready_at.map_or(now, |at| at.max(Timestamp(0)));
        let age = ages.get_or_create(&queue);
        age.set(age.get().max(now.since(since).as_secs_f64()));
        let settings = policies.queue(&counts.queue).filter(|_| name != OTHERS);
        let is_paused = settings.is_some_and(|settings| settings.is_paused_at(now));
        pauses.get_or_create(&queue).set(f64::from(u8::from(is_paused)));
    }
    page.register("jobwire_jobs", "Jobs in the store", jobs);
    page.register("jobwire_oldest_ready_seconds", "How long the oldest ready job has waited", ages);
    page.register("jobwire_queue_paused", "Whether the queue is paused", pauses);
}

fn add_meters(page: &mut Page, meters: &Meters, databases: &BTreeMap<DatabaseId, Arc<str>>) {
    let mut count = |(label, totals): (&'static str, &Totals),
                     name: &str,
                     help: &str,
                     read: fn(&Activity) -> u64| {
        let family = Family::<Labels, Counter>::default();
        for (database, value, sums) in totals.iter() {
            let Some(database) = databases.get(&database) else { continue };
            let labels =
                vec![("database", database.to_string()), (label, value.unwrap_or(OTHERS).into())];
            family.get_or_create(&labels).inc_by(read(sums));
        }
        page.register(format!("jobwire_{name}"), help, family);
    };
    let (queues, types) = (("queue", &meters.by_queue), ("type", &meters.by_type));
    count(queues, "enqueued", "Jobs inserted", |sums| sums.enqueued);
    count(queues, "taken", "Deliveries begun", |sums| sums.taken);
    count(queues, "completed", "Jobs acked", |sums| sums.completed);
    count(queues, "failed", "Failed attempts", |sums| sums.failed);
    count(queues, "dead", "Jobs that died", |sums| sums.dead);
    count(queues, "cancelled", "Jobs cancelled", |sums| sums.cancelled);
    count(types, "type_failed", "Failed attempts, by type", |sums| sums.failed);
    count(types, "type_dead", "Jobs that died, by type", |sums| sums.dead);
    page.register("jobwire_wait_seconds", "From falling due to delivery", Buckets(meters.wait));
    page.register("jobwire_run_seconds", "From delivery to its end", Buckets(meters.run));
}

fn add_server(page: &mut Page, queue: &Queue) -> Result<()> {
    let storage = queue.storage()?;
    page.register(
        "jobwire_commit_seconds",
        "Writing a batch, with any sync",
        Buckets(storage.commit_times),
    );
    page.register("jobwire_sync_seconds", "Syncing the log", Buckets(storage.sync_times));
    let mut gauge = |name: &str, help: &str, value: f64| {
        let gauge = FloatGauge::default();
        gauge.set(value);
        page.register(name, help, gauge);
    };

    gauge("jobwire_store_bytes", "The state and the log", storage.store_bytes as f64);
    gauge("jobwire_disk_bytes", "The size of the data's disk", storage.disk_bytes as f64);
    gauge("jobwire_disk_free_bytes", "What is free of it", storage.free_bytes as f64);
    gauge(
        "jobwire_disk_spare_bytes",
        "What is free beyond the reserve",
        queue.spare_bytes() as f64,
    );
    gauge("jobwire_connections", "Open sessions", queue.client_count() as f64);
    gauge("jobwire_max_connections", "The limit on sessions", queue.max_clients() as f64);
    if let Some(usage) = process::usage() {
        gauge("process_resident_memory_bytes", "Memory in use", usage.resident_bytes);
        let cpu = Counter::<f64, AtomicU64>::default();
        cpu.inc_by(usage.cpu_seconds);
        page.register("process_cpu_seconds", "Processor time used", cpu);
    }
    Ok(())
}

fn add_cluster(page: &mut Page, nodes: Vec<NodeStatus>, active_version: u32) {
    let roles = Gauges::default();
    let lags = Gauges::default();
    let answers = Gauges::default();
    let votes = Gauges::default();
    let rollbacks = Gauges::default();
    for status in nodes {
        let id = vec![("node", status.id.to_string())];
        roles.get_or_create(&vec![id[0].clone(), ("role", status.role)]).set(1.0);
        if let Some((lag, is_answering)) = status.progress {
            lags.get_or_create(&id).set(lag as f64);
            answers.get_or_create(&id).set(f64::from(u8::from(is_answering)));
        }
        if let Some(is_voting) = status.is_voting {
            votes.get_or_create(&id).set(f64::from(u8::from(is_voting)));
            let found_at = status.rolled_back_at.unwrap_or(Timestamp(0));
            rollbacks.get_or_create(&id).set(found_at.since(Timestamp(0)).as_secs_f64());
        }
    }
    page.register("jobwire_cluster_role", "Each node's role, as this one sees it", roles);
    page.register("jobwire_cluster_lag_entries", "What a node lacks of the leader's log", lags);
    page.register("jobwire_cluster_answering", "Whether a node answers the leader", answers);
    page.register("jobwire_cluster_voting", "Whether a node may vote", votes);
    page.register(
        "jobwire_cluster_rollback_timestamp_seconds",
        "When a node was last found to run from an older copy of its directory",
        rollbacks,
    );
    let version = FloatGauge::default();
    version.set(active_version.into());
    page.register("jobwire_cluster_version", "The active version of the formats", version);
}

/// Exports a histogram that was counted elsewhere.
#[derive(Debug)]
struct Buckets(Histogram);

impl EncodeMetric for Buckets {
    fn encode(&self, mut encoder: MetricEncoder) -> std::fmt::Result {
        let buckets = self.0.buckets().collect_vec();
        let count = buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(self.0.sum_seconds, count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
