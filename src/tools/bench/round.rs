//! One run of one load, with its progress on the terminal.

use super::Load;
use super::clients::Connection;
use super::ledger::Ledger;
use crate::tools::remote::Endpoint;
use anyhow::Result;
use futures::future::try_join_all;
use indicatif::{ProgressBar, ProgressStyle};
use std::cell::RefCell;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// After this long without an ack, the jobs that are still out count as lost.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Enqueues for `duration`, waits for the last acks, and gives the line to print.
pub async fn run(
    server: &Endpoint,
    load: Load,
    sync: &str,
    duration: Duration,
    title: &str,
) -> Result<String> {
    let queue = format!("jobwire-bench-{:08x}", fastrand::u32(..));
    let workers =
        try_join_all((0..load.workers).map(|_| Connection::worker(server, &queue, load, sync)))
            .await?;
    let producers =
        try_join_all((0..load.producers).map(|_| Connection::producer(server, &queue, load, sync)))
            .await?;

    let ledger = &RefCell::new(Ledger::new(load.pause.is_some()));
    let style = ProgressStyle::with_template("{prefix}{bar:26}  {msg}")?;
    let bar = ProgressBar::new(duration.as_millis() as u64)
        .with_style(style)
        .with_prefix(title.to_owned());
    let producing = async {
        try_join_all(
            producers.into_iter().map(|producer| producer.produce(load, duration, ledger)),
        )
        .await?;
        drain(ledger).await;
        Ok(())
    };
    let result = tokio::select! {
        produced = producing => produced,
        worked = try_join_all(workers.into_iter().map(|worker| worker.work(load, ledger))) => worked.map(drop),
        () = show_progress(&bar, ledger) => Ok(()),
    };
    bar.finish_and_clear();
    result.and_then(|()| ledger.borrow_mut().summary())
}

async fn drain(ledger: &RefCell<Ledger>) {
    let mut acked = 0;
    let mut last_ack_at = Instant::now();
    while acked < ledger.borrow().sent && last_ack_at.elapsed() < DRAIN_TIMEOUT {
        sleep(Duration::from_millis(1)).await;
        if acked != ledger.borrow().acked {
            acked = ledger.borrow().acked;
            last_ack_at = Instant::now();
        }
    }
}

async fn show_progress(bar: &ProgressBar, ledger: &RefCell<Ledger>) {
    loop {
        bar.set_position(ledger.borrow().started.elapsed().as_millis() as u64);
        bar.set_message(format!("{} jobs", ledger.borrow().acked));
        sleep(Duration::from_millis(100)).await;
    }
}
