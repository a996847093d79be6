//! The statistics views. They list the objects, but nothing is counted, so the figures are NULL.

use super::CatalogTable;
use super::constraints::keys;
use super::relations::{Kind, Relation, of_kind};
use super::schemas::Schema;
use super::server::database_oid;

fn tables() -> impl Iterator<Item = &'static Relation> {
    of_kind(Kind::Table).filter(|table| table.schema == Schema::Public)
}

macro_rules! table_use {
    ($name:ident = $oid:expr) => {
        catalog_table!(Catalog.$name = $oid, |_| for table in tables() => {
            relid: OID = table.oid,
            schemaname: NAME = table.schema.name(),
            relname: NAME = table.name.as_str(),
            seq_scan: INT8, last_seq_scan: TIMESTAMPTZ, seq_tup_read idx_scan: INT8, last_idx_scan: TIMESTAMPTZ,
            idx_tup_fetch n_tup_ins n_tup_upd n_tup_del n_tup_hot_upd n_tup_newpage_upd: INT8,
            n_live_tup n_dead_tup n_mod_since_analyze n_ins_since_vacuum: INT8,
            last_vacuum last_autovacuum last_analyze last_autoanalyze: TIMESTAMPTZ,
            vacuum_count autovacuum_count analyze_count autoanalyze_count: INT8,
            total_vacuum_time total_autovacuum_time total_analyze_time total_autoanalyze_time: FLOAT8,
        })
    };
}

macro_rules! table_reads {
    ($name:ident = $oid:expr) => {
        catalog_table!(Catalog.$name = $oid, |_| for table in tables() => {
            relid: OID = table.oid,
            schemaname: NAME = table.schema.name(),
            relname: NAME = table.name.as_str(),
            heap_blks_read heap_blks_hit idx_blks_read idx_blks_hit: INT8,
            toast_blks_read toast_blks_hit tidx_blks_read tidx_blks_hit: INT8,
        })
    };
}

macro_rules! per_index {
    ($name:ident = $oid:expr, $($column:ident: $ty:tt),*) => {
        catalog_table!(Catalog.$name = $oid, |_| for key in keys() => {
            relid: OID = key.attribute.relation.oid,
            indexrelid: OID = key.index.oid,
            schemaname: NAME = key.index.schema.name(),
            relname: NAME = key.attribute.relation.name.as_str(),
            indexrelname: NAME = key.index.name.as_str(),
            $($column: $ty),*
        })
    };
}

#[rustfmt::skip]
pub static TABLES: &[CatalogTable] = &[
    table_use!(pg_stat_all_tables = 12_141),
    table_use!(pg_stat_user_tables = 12_161),
    table_reads!(pg_statio_all_tables = 12_170),
    table_reads!(pg_statio_user_tables = 12_179),
    per_index!(pg_stat_all_indexes = 12_183, idx_scan: INT8, last_idx_scan: TIMESTAMPTZ, idx_tup_read: INT8, idx_tup_fetch: INT8),
    per_index!(pg_stat_user_indexes = 12_192, idx_scan: INT8, last_idx_scan: TIMESTAMPTZ, idx_tup_read: INT8, idx_tup_fetch: INT8),
    per_index!(pg_statio_all_indexes = 12_196, idx_blks_read: INT8, idx_blks_hit: INT8),
    per_index!(pg_statio_user_indexes = 12_205, idx_blks_read: INT8, idx_blks_hit: INT8),
    catalog_table!(Catalog.pg_stat_database = 12_265, |cx| for database in cx.login.users.databases() => {
        datid: OID = database_oid(database.id),
        datname: NAME = database.name.clone(),
        numbackends: INT4,
        xact_commit xact_rollback blks_read blks_hit tup_returned tup_fetched tup_inserted tup_updated: INT8,
        tup_deleted conflicts temp_files temp_bytes deadlocks checksum_failures: INT8,
        checksum_last_failure: TIMESTAMPTZ,
        blk_read_time blk_write_time session_time active_time idle_in_transaction_time: FLOAT8,
        sessions sessions_abandoned sessions_fatal sessions_killed: INT8,
        parallel_workers_to_launch parallel_workers_launched: INT8,
        stats_reset: TIMESTAMPTZ,
    }),
    // Only the session that asks is listed.
    catalog_table!(Catalog.pg_stat_ssl = 12_248, |cx| for login in [&cx.login] => {
        pid: INT4 = login.number,
        ssl: BOOL = cx.settings.get("ssl").is_ok_and(|shown| shown == "on"),
        version cipher: TEXT, bits: INT4, client_dn: TEXT, client_serial: NUMERIC, issuer_dn: TEXT,
    }),
];
