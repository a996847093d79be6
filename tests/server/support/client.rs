//! tokio-postgres, with what tests ask most often.

use super::soon;
use itertools::Itertools;
use serde_json::Value;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, NoTls, Notification, SimpleQueryMessage};

pub struct Client {
    inner: tokio_postgres::Client,
    pub notifications: mpsc::UnboundedReceiver<Notification>,
    pub warnings: mpsc::UnboundedReceiver<DbError>,
}

impl std::ops::Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

pub fn lines(messages: &[SimpleQueryMessage]) -> String {
    let line = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).join("|"))
        }
        _ => None,
    };
    messages.iter().filter_map(line).join("\n")
}

impl Client {
    pub async fn connect(url: &str) -> Self {
        Self::try_connect(url).await.unwrap()
    }

    pub async fn try_connect(url: &str) -> Result<Self, tokio_postgres::Error> {
        let (inner, mut connection) = tokio_postgres::connect(url, NoTls).await?;
        let ((notified, notifications), (warned, warnings)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|cx| connection.poll_message(cx)).await
            {
                match message {
                    AsyncMessage::Notification(notification) => drop(notified.send(notification)),
                    AsyncMessage::Notice(warning) => drop(warned.send(warning)),
                    _ => {}
                }
            }
        });
        Ok(Self { inner, notifications, warnings })
    }

    /// Runs a simple query. Gives its rows a line each, with `|` between the values.
    pub async fn run(&self, sql: &str) -> String {
        lines(
            &soon(self.simple_query(sql)).await.unwrap_or_else(|error| panic!("{sql}: {error:?}")),
        )
    }

    /// Enqueues jobs of type `t` in the default queue.
    pub async fn enqueue(&self, count: usize) {
        self.run(&format!("INSERT INTO jobs (type) VALUES {}", vec!["('t')"; count].join(",")))
            .await;
    }

    /// Enqueues a job, leases it, and gives its receipt.
    pub async fn leased_job(&self) -> String {
        self.enqueue(1).await;
        self.run("SELECT receipt FROM jobs FOR TAKE").await
    }

    pub async fn refusal(&self, sql: &str) -> DbError {
        let error = soon(self.simple_query(sql))
            .await
            .err()
            .unwrap_or_else(|| panic!("{sql} was accepted"));
        error.as_db_error().unwrap_or_else(|| panic!("{sql}: {error:?}")).clone()
    }

    pub async fn sqlstate(&self, sql: &str) -> String {
        self.refusal(sql).await.code().code().into()
    }

    /// Sends a statement that has to wait, and returns once the server shows that it is running.
    pub async fn start<'a>(
        &'a self,
        sql: &'a str,
        watcher: &Self,
    ) -> impl Future<Output = String> + use<'a> {
        let pid = self.run("SELECT pg_backend_pid()").await;
        let mut outcome = Box::pin(async move {
            match soon(self.simple_query(sql)).await {
                Ok(messages) => lines(&messages),
                Err(error) => error.code().map_or("closed", |state| state.code()).into(),
            }
        });
        let state = format!("SELECT state FROM pg_stat_activity WHERE pid = {pid}");
        tokio::select! {
            early = &mut outcome => panic!("{sql} did not wait, and gave {early:?}"),
            () = watcher.eventually(&state, "active") => outcome,
        }
    }

    /// Waits for something that no reply announces.
    pub async fn eventually(&self, sql: &str, expected: &str) {
        let started = std::time::Instant::now();
        loop {
            let actual = self.run(sql).await;
            if actual == expected || started.elapsed() > super::PATIENCE {
                return assert_eq!(actual, expected, "{sql}");
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn notification(&mut self) -> Notification {
        soon(self.notifications.recv()).await.unwrap()
    }

    pub async fn pushed(&mut self) -> Value {
        serde_json::from_str(self.notification().await.payload()).unwrap()
    }

    /// The ids of all jobs pushed since the last call. A read's reply follows every earlier push.
    pub async fn pushed_ids(&mut self) -> Vec<u64> {
        self.run("SELECT id FROM jobs WHERE id = 0").await;
        let arrived = std::iter::from_fn(|| self.notifications.try_recv().ok());
        arrived
            .map(|pushed| {
                serde_json::from_str::<Value>(pushed.payload()).unwrap()["id"].as_u64().unwrap()
            })
            .collect()
    }
}
