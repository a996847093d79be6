//! Tables that have no rows here, and exist because clients join them.

use super::CatalogTable;

pub static TABLES: &[CatalogTable] = &[
    catalog_table!(Catalog.pg_amop = 2602, {
        oid amopfamily amoplefttype amoprighttype: OID, amopstrategy: INT2, amoppurpose: CHAR,
        amopopr amopmethod amopsortfamily: OID,
    }),
    catalog_table!(Catalog.pg_amproc = 2603, {
        oid amprocfamily amproclefttype amprocrighttype: OID, amprocnum: INT2, amproc: REGPROC,
    }),
    catalog_table!(Catalog.pg_available_extensions = 12_081, {
        name: NAME, default_version installed_version comment: TEXT,
    }),
    catalog_table!(Catalog.pg_cast = 2605, {
        oid castsource casttarget castfunc: OID, castcontext castmethod: CHAR,
    }),
    catalog_table!(Catalog.pg_conversion = 2607, {
        oid: OID, conname: NAME, connamespace conowner: OID, conforencoding contoencoding: INT4,
        conproc: REGPROC, condefault: BOOL,
    }),
    catalog_table!(Catalog.pg_cursors = 12_077, {
        name statement: TEXT, is_holdable is_binary is_scrollable: BOOL, creation_time: TIMESTAMPTZ,
    }),
    catalog_table!(Catalog.pg_db_role_setting = 2964, { setdatabase setrole: OID, setconfig: [TEXT] }),
    catalog_table!(Catalog.pg_default_acl = 826, {
        oid defaclrole defaclnamespace: OID, defaclobjtype: CHAR, defaclacl: [TEXT],
    }),
    catalog_table!(Catalog.pg_enum = 3501, { oid enumtypid: OID, enumsortorder: FLOAT4, enumlabel: NAME }),
    catalog_table!(Catalog.pg_event_trigger = 3466, {
        oid: OID, evtname evtevent: NAME, evtowner evtfoid: OID, evtenabled: CHAR, evttags: [TEXT],
    }),
    catalog_table!(Catalog.pg_foreign_data_wrapper = 2328, {
        oid: OID, fdwname: NAME, fdwowner fdwhandler fdwvalidator: OID, fdwacl fdwoptions: [TEXT],
    }),
    catalog_table!(Catalog.pg_foreign_server = 1417, {
        oid: OID, srvname: NAME, srvowner srvfdw: OID, srvtype srvversion: TEXT, srvacl srvoptions: [TEXT],
    }),
    catalog_table!(Catalog.pg_foreign_table = 3118, { ftrelid ftserver: OID, ftoptions: [TEXT] }),
    catalog_table!(Catalog.pg_inherits = 2611, { inhrelid inhparent: OID, inhseqno: INT4, inhdetachpending: BOOL }),
    catalog_table!(Catalog.pg_largeobject_metadata = 2995, { oid lomowner: OID, lomacl: [TEXT] }),
    catalog_table!(Catalog.pg_locks = 12_073, {
        locktype: TEXT, database relation: OID, page: INT4, tuple: INT2, virtualxid: TEXT,
        transactionid: XID, classid objid: OID, objsubid: INT2, virtualtransaction: TEXT, pid: INT4,
        mode: TEXT, granted fastpath: BOOL, waitstart: TIMESTAMPTZ,
    }),
    catalog_table!(Catalog.pg_matviews = 12_038, {
        schemaname matviewname matviewowner tablespace: NAME, hasindexes ispopulated: BOOL, definition: TEXT,
    }),
    catalog_table!(Catalog.pg_operator = 2617, {
        oid: OID, oprname: NAME, oprnamespace oprowner: OID, oprkind: CHAR, oprcanmerge oprcanhash: BOOL,
        oprleft oprright oprresult oprcom oprnegate: OID, oprcode oprrest oprjoin: REGPROC,
    }),
    catalog_table!(Catalog.pg_parameter_acl = 6243, { oid: OID, parname: TEXT, paracl: [TEXT] }),
    catalog_table!(Catalog.pg_partitioned_table = 3350, {
        partrelid: OID, partstrat: CHAR, partnatts: INT2, partdefid: OID, partattrs: [INT2],
        partclass partcollation: [OID], partexprs: TEXT,
    }),
    catalog_table!(Catalog.pg_policies = 12_018, {
        schemaname tablename policyname: NAME, permissive: TEXT, roles: [NAME], cmd qual with_check: TEXT,
    }),
    catalog_table!(Catalog.pg_policy = 3256, {
        oid: OID, polname: NAME, polrelid: OID, polcmd: CHAR, polpermissive: BOOL, polroles: [OID],
        polqual polwithcheck: TEXT,
    }),
    catalog_table!(Catalog.pg_prepared_statements = 12_095, {
        name statement: TEXT, prepare_time: TIMESTAMPTZ, parameter_types result_types: [REGTYPE],
        from_sql: BOOL, generic_plans custom_plans: INT8,
    }),
    catalog_table!(Catalog.pg_prepared_xacts = 12_090, {
        transaction: XID, gid: TEXT, prepared: TIMESTAMPTZ, owner database: NAME,
    }),
    catalog_table!(Catalog.pg_publication = 6104, {
        oid: OID, pubname: NAME, pubowner: OID,
        puballtables pubinsert pubupdate pubdelete pubtruncate pubviaroot: BOOL, pubgencols: CHAR,
    }),
    catalog_table!(Catalog.pg_publication_namespace = 6237, { oid pnpubid pnnspid: OID }),
    catalog_table!(Catalog.pg_publication_rel = 6106, { oid prpubid prrelid: OID, prqual: TEXT, prattrs: [INT2] }),
    catalog_table!(Catalog.pg_range = 3541, {
        rngtypid rngsubtype rngmultitypid rngcollation rngsubopc: OID, rngcanonical rngsubdiff: REGPROC,
    }),
    catalog_table!(Catalog.pg_replication_slots = 12_256, {
        slot_name plugin: NAME, slot_type: TEXT, datoid: OID, database: NAME, temporary active: BOOL,
        active_pid: INT4, xmin catalog_xmin: XID, restart_lsn confirmed_flush_lsn wal_status: TEXT,
        safe_wal_size: INT8, two_phase: BOOL, two_phase_at: TEXT, inactive_since: TIMESTAMPTZ,
        conflicting: BOOL, invalidation_reason: TEXT, failover synced: BOOL,
    }),
    catalog_table!(Catalog.pg_rewrite = 2618, {
        oid: OID, rulename: NAME, ev_class: OID, ev_type ev_enabled: CHAR, is_instead: BOOL,
        ev_qual ev_action: TEXT,
    }),
    catalog_table!(Catalog.pg_seclabel = 3596, { objoid classoid: OID, objsubid: INT4, provider label: TEXT }),
    catalog_table!(Catalog.pg_seclabels = 12_099, {
        objoid classoid: OID, objsubid: INT4, objtype: TEXT, objnamespace: OID, objname provider label: TEXT,
    }),
    catalog_table!(Catalog.pg_sequence = 2224, {
        seqrelid seqtypid: OID, seqstart seqincrement seqmax seqmin seqcache: INT8, seqcycle: BOOL,
    }),
    catalog_table!(Catalog.pg_sequences = 12_048, {
        schemaname sequencename sequenceowner: NAME, data_type: REGTYPE,
        start_value min_value max_value increment_by: INT8, cycle: BOOL, cache_size last_value: INT8,
    }),
    catalog_table!(Catalog.pg_shdepend = 1214, {
        dbid classid objid: OID, objsubid: INT4, refclassid refobjid: OID, deptype: CHAR,
    }),
    catalog_table!(Catalog.pg_shdescription = 2396, { objoid classoid: OID, description: TEXT }),
    catalog_table!(Catalog.pg_shseclabel = 3592, { objoid classoid: OID, provider label: TEXT }),
    catalog_table!(Catalog.pg_stat_gssapi = 12_252, {
        pid: INT4, gss_authenticated: BOOL, principal: TEXT, encrypted credentials_delegated: BOOL,
    }),
    catalog_table!(Catalog.pg_stat_replication = 12_231, {
        pid: INT4, usesysid: OID, usename: NAME, application_name client_addr client_hostname: TEXT,
        client_port: INT4, backend_start: TIMESTAMPTZ, backend_xmin: XID,
        state sent_lsn write_lsn flush_lsn replay_lsn: TEXT, write_lag flush_lag replay_lag: INTERVAL,
        sync_priority: INT4, sync_state: TEXT, reply_time: TIMESTAMPTZ,
    }),
    catalog_table!(Catalog.pg_statio_all_sequences = 12_209, {
        relid: OID, schemaname relname: NAME, blks_read blks_hit: INT8,
    }),
    catalog_table!(Catalog.pg_stats = 12_053, {
        schemaname tablename attname: NAME, inherited: BOOL, null_frac: FLOAT4, avg_width: INT4,
        n_distinct: FLOAT4, most_common_vals: [TEXT], most_common_freqs: [FLOAT4], histogram_bounds: [TEXT],
        correlation: FLOAT4, most_common_elems: [TEXT], most_common_elem_freqs elem_count_histogram: [FLOAT4],
    }),
    catalog_table!(Catalog.pg_statistic_ext = 3381, {
        oid stxrelid: OID, stxname: NAME, stxnamespace stxowner: OID, stxkeys: [INT2],
        stxstattarget: INT2, stxkind: [CHAR], stxexprs: TEXT,
    }),
    catalog_table!(Catalog.pg_subscription = 6100, {
        oid subdbid: OID, subskiplsn: TEXT, subname: NAME, subowner: OID, subenabled subbinary: BOOL,
        substream subtwophasestate: CHAR, subdisableonerr subpasswordrequired subrunasowner subfailover: BOOL,
        subconninfo: TEXT, subslotname: NAME, subsynccommit: TEXT, subpublications: [TEXT], suborigin: TEXT,
    }),
    catalog_table!(Catalog.pg_timezone_abbrevs = 12_122, { abbrev: TEXT, utc_offset: INTERVAL, is_dst: BOOL }),
    catalog_table!(Catalog.pg_trigger = 2620, {
        oid tgrelid tgparentid: OID, tgname: NAME, tgfoid: OID, tgtype: INT2, tgenabled: CHAR,
        tgisinternal: BOOL, tgconstrrelid tgconstrindid tgconstraint: OID,
        tgdeferrable tginitdeferred: BOOL, tgnargs: INT2, tgattr: [INT2], tgargs: BYTEA, tgqual: TEXT,
        tgoldtable tgnewtable: NAME,
    }),
    catalog_table!(Catalog.pg_ts_config = 3602, { oid: OID, cfgname: NAME, cfgnamespace cfgowner cfgparser: OID }),
    catalog_table!(Catalog.pg_ts_dict = 3600, {
        oid: OID, dictname: NAME, dictnamespace dictowner dicttemplate: OID, dictinitoption: TEXT,
    }),
    catalog_table!(Catalog.pg_ts_parser = 3601, {
        oid: OID, prsname: NAME, prsnamespace: OID, prsstart prstoken prsend prsheadline prslextype: REGPROC,
    }),
    catalog_table!(Catalog.pg_ts_template = 3764, {
        oid: OID, tmplname: NAME, tmplnamespace: OID, tmplinit tmpllexize: REGPROC,
    }),
    catalog_table!(Catalog.pg_user_mapping = 1418, { oid umuser umserver: OID, umoptions: [TEXT] }),
    catalog_table!(Catalog.pg_user_mappings = 12_338, {
        umid srvid: OID, srvname: NAME, umuser: OID, usename: NAME, umoptions: [TEXT],
    }),
    catalog_table!(Information.referential_constraints = 13_339, {
        constraint_catalog constraint_schema constraint_name: NAME,
        unique_constraint_catalog unique_constraint_schema unique_constraint_name: NAME,
        match_option update_rule delete_rule: VARCHAR,
    }),
    catalog_table!(Information.sequences = 13_506, {
        sequence_catalog sequence_schema sequence_name: NAME, data_type: VARCHAR,
        numeric_precision numeric_precision_radix numeric_scale: INT4,
        start_value minimum_value maximum_value increment cycle_option: VARCHAR,
    }),
];
