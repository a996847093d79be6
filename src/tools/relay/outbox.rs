//! The table in the application's PostgreSQL.

use super::answer;
use super::batch::{self, Entry};
use super::jobs::COLUMNS;
use super::position::Position;
use crate::tools::remote::Connection;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::collections::HashSet;
use std::time::Duration;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, RowStream, Statement};

/// How many rows are looked at for a batch, unless too few of them are of whole transactions.
const WINDOW: usize = 5_000;

/// A deletion must be durable. The table's statistics are never right, as it fills and empties, so
/// the planner is held to the indexes. Values are read as text, in the styles that jobwire reads.
const SESSION: &str = "\
    SET synchronous_commit = on; SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '30s'; SET statement_timeout = 0;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
    SET enable_mergejoin = off; SET enable_sort = off; SET enable_incremental_sort = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan;
    SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = 'UTC';
    SET extra_float_digits = 3; LISTEN jobwire_outbox";

const ADDED_AT: &str = "(extract(epoch FROM added_at) * 1000000)::bigint";

#[derive(Debug, thiserror::Error)]
#[error("there is no table {0}; create it with --init")]
pub struct Missing(String);

pub struct Outbox {
    /// Quoted, and with its schema.
    pub table: String,
    /// Differs between outboxes, and is the same on a standby that takes over.
    pub identity: String,
    connection: Connection,
    list: Statement,
    unfinished: Statement,
    read: Statement,
    delete: Statement,
    set_aside: Statement,
}

impl Outbox {
    pub async fn open(connection: Connection, table: &str, init: bool) -> Result<Self> {
        let client = &connection.client;
        answer(client.batch_execute(SESSION)).await.context("--from must be a PostgreSQL")?;
        if init {
            create(client, table).await?;
        }
        let names = "\
            SELECT name, format('outbox %s/%s/%s', system_identifier, current_database(), name)
            FROM pg_class, pg_control_system(), format('%s.%I', relnamespace::regnamespace, relname) AS name
            WHERE oid = to_regclass($1)";
        let names = answer(client.query_opt(names, &[&table])).await?;
        let names = names.ok_or_else(|| Missing(table.into()))?;
        let (table, identity): (String, String) = (names.try_get(0)?, names.try_get(1)?);
        let columns = COLUMNS.iter().map(|(name, _)| format!("{name}::text")).join(", ");
        let prepare = async |sql: String| {
            let prepared = answer(client.prepare(&sql)).await;
            prepared.with_context(|| format!("{table} must be a table that --init has made"))
        };
        let list = prepare(format!(
            "SELECT id, txid, hashtextextended(flow, 0), {ADDED_AT}, coalesce(pg_column_size(payload), 0)
             FROM {table} WHERE error IS NULL ORDER BY id LIMIT $1"
        ))
        .await?;
        let unfinished = prepare(format!(
            "SELECT seen.txid FROM unnest($1::bigint[]) AS seen (txid),
             LATERAL (SELECT id FROM {table} WHERE (txid, id) > (seen.txid, $2) AND txid <= seen.txid
                      AND error IS NULL ORDER BY txid, id LIMIT 1) AS later"
        ))
        .await?;
        let read = prepare(format!(
            "SELECT {columns} FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted (id, place),
             LATERAL (SELECT * FROM {table} WHERE id = wanted.id AND {ADDED_AT} <= $2 LIMIT 1) AS found
             ORDER BY place"
        ))
        .await?;
        let delete =
            prepare(format!("DELETE FROM {table} WHERE id = ANY ($1) AND {ADDED_AT} <= $2"))
                .await?;
        let set_aside =
            prepare(format!("UPDATE {table} SET error = $2 WHERE id = ANY ($1)")).await?;
        Ok(Self { table, identity, connection, list, unfinished, read, delete, set_aside })
    }

    /// The oldest whole transactions.
    pub async fn next_batch(&mut self) -> Result<Vec<Entry>> {
        // What these announce is about to be seen.
        while let Ok(notification) = self.connection.notifications.try_recv() {
            notification?;
        }
        let mut window = WINDOW;
        loop {
            let mut rows = self.first_rows(window).await?;
            if rows.len() < window {
                return Ok(batch::choose(rows));
            }
            let unfinished = self.unfinished_among(&rows).await?;
            rows.retain(|row| !unfinished.contains(&row.txid));
            if rows.len() >= window / 4 {
                return Ok(batch::choose(rows));
            }
            window *= 4;
        }
    }

    async fn first_rows(&self, count: usize) -> Result<Vec<Entry>> {
        let count = i64::try_from(count)?;
        let rows = answer(self.connection.client.query(&self.list, &[&count])).await?;
        let entries = rows.iter().map(|row| {
            Ok(Entry {
                id: row.try_get(0)?,
                txid: row.try_get(1)?,
                flow: row.try_get(2)?,
                added_at: row.try_get(3)?,
                size: row.try_get(4)?,
            })
        });
        entries.collect()
    }

    /// The transactions that have more rows beyond these.
    async fn unfinished_among(&self, rows: &[Entry]) -> Result<HashSet<i64>> {
        let txids = rows.iter().map(|row| row.txid).unique().collect_vec();
        let last = rows.last().map(|row| row.id);
        let found =
            answer(self.connection.client.query(&self.unfinished, &[&txids, &last])).await?;
        Ok(found.iter().map(|row| row.try_get(0)).try_collect()?)
    }

    /// Waits until rows may have been added.
    pub async fn wait(&mut self, at_most: Duration) -> Result<()> {
        if let Ok(woken) = tokio::time::timeout(at_most, self.connection.notifications.recv()).await
        {
            woken.context("PostgreSQL closed the connection")??;
        }
        Ok(())
    }

    /// The text of each of [`COLUMNS`], in the order of `rows`.
    pub async fn read(&self, rows: &[Entry], added_by: i64) -> Result<RowStream> {
        let parameters: [&(dyn ToSql + Sync); 2] = [&ids(rows), &added_by];
        answer(self.connection.client.query_raw(&self.read, parameters)).await
    }

    pub async fn delete(&self, position: &Position) -> Result<()> {
        let ids = position.ids();
        answer(self.connection.client.execute(&self.delete, &[&ids, &position.added_by])).await?;
        Ok(())
    }

    pub async fn set_aside(&self, rows: &[Entry], error: &str) -> Result<()> {
        let ids = ids(rows);
        answer(self.connection.client.execute(&self.set_aside, &[&ids, &error])).await?;
        let error = error.lines().next().unwrap_or_default();
        match ids.as_slice() {
            [id] => tracing::warn!("row {id} is set aside: {error}"),
            [id, rest @ ..] => {
                tracing::warn!(
                    "row {id} and {} more of its flow are set aside: {error}",
                    rest.len()
                );
            }
            [] => {}
        }
        Ok(())
    }
}

fn ids(rows: &[Entry]) -> Vec<i64> {
    rows.iter().map(|row| row.id).collect()
}

/// A table that exists is left alone, as any change to it would wait for its users and hold them up.
async fn create(client: &Client, table: &str) -> Result<()> {
    // Two relays may start at once.
    answer(client.batch_execute("SELECT pg_advisory_lock(hashtext('jobwire relay --init'))"))
        .await?;
    let missing = "\
        SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident($1)) AS part
        HAVING to_regclass($1) IS NULL";
    if let Some(row) = answer(client.query_opt(missing, &[&table])).await? {
        let table: &str = row.try_get(0)?;
        answer(client.batch_execute(&include_str!("outbox.sql").replace("{table}", table))).await?;
        tracing::info!("created the table {table}");
    }
    answer(client.batch_execute("SELECT pg_advisory_unlock_all()")).await
}
