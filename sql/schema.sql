-- The tables, written as PostgreSQL would declare them. They are built in: this file is for
-- reading. The tests load it into PostgreSQL, and keep its names and types true.

CREATE TABLE jobs (
    id               bigint      PRIMARY KEY,                   -- assigned; rises, and is never reused
    queue            text        NOT NULL DEFAULT 'default',
    type             text        NOT NULL,                      -- what to run
    payload          jsonb       NOT NULL DEFAULT '{}',         -- returned byte for byte
    priority         integer     NOT NULL DEFAULT 0,            -- lower runs first
    status           text        NOT NULL,                      -- derived
    run_at           timestamptz NOT NULL DEFAULT now(),        -- not delivered before this
    attempts         integer     NOT NULL DEFAULT 0,            -- failed runs
    max_attempts     integer     NOT NULL DEFAULT 25 CHECK (max_attempts >= 1),
    backoff_base     interval    NOT NULL DEFAULT '15s' CHECK (backoff_base >= '0'),
    backoff_exponent float8      NOT NULL DEFAULT 4 CHECK (backoff_exponent >= 0),
    backoff_jitter   interval    NOT NULL DEFAULT '30s' CHECK (backoff_jitter >= '0'),
    timeout          interval    CHECK (timeout > '0'),
    losses           integer     NOT NULL DEFAULT 0,            -- deliveries that ended in silence
    unique_key       text,                                      -- unique within the queue
    unique_while     text        NOT NULL DEFAULT 'active' CHECK (unique_while IN ('queued', 'active', 'exists')),
    strand           text,                                      -- see strand_rules
    stage            integer     NOT NULL DEFAULT 0,            -- counts yields
    checkpoint       jsonb,                                     -- saved by yield and touch
    result           jsonb,                                     -- saved by ack
    receipt          text,                                      -- set while in flight
    worker           text,                                      -- set while in flight
    last_error       text,
    created_at       timestamptz NOT NULL,
    taken_at         timestamptz,                               -- the latest delivery
    finished_at      timestamptz,
    blocked_by       text,                                      -- why a ready or pending job is not handed out
    meta             jsonb,                                     -- about the job, and not its input
    expires_at       timestamptz,                               -- no delivery starts after this
    deliveries       integer     NOT NULL DEFAULT 0,
    flow             text,
    step             text,                                      -- in a flow, the type unless it is given
    after            text[],                                    -- steps, and signals as @name
    run_if           text        NOT NULL DEFAULT 'completed' CHECK (run_if IN ('completed', 'failed', 'finished'))
);

-- Lists every queue that has jobs, listeners or settings. A NULL limit is none.
CREATE TABLE queues (
    name           text     PRIMARY KEY,
    paused         boolean  NOT NULL DEFAULT false,
    paused_until   timestamptz,
    max_in_flight  integer  CHECK (max_in_flight >= 0),
    rate_limit     integer  CHECK (rate_limit >= 0),            -- takes in any rate_period
    rate_period    interval NOT NULL DEFAULT '1s' CHECK (rate_period > '0'),
    fair           boolean  NOT NULL DEFAULT false,             -- serves strands in turn
    keep_completed interval CHECK (keep_completed >= '0'),      -- NULL is --keep-completed
    keep_dead      interval CHECK (keep_dead >= '0')            -- NULL is until deleted
);

-- Lists every type that has unfinished jobs or settings. Its limits span all queues.
CREATE TABLE job_types (
    name          text     PRIMARY KEY,
    paused        boolean  NOT NULL DEFAULT false,
    paused_until  timestamptz,
    max_in_flight integer  CHECK (max_in_flight >= 0),
    rate_limit    integer  CHECK (rate_limit >= 0),
    rate_period   interval NOT NULL DEFAULT '1s' CHECK (rate_period > '0')
);

-- The first rule that matches a whole strand limits it, by position and then pattern.
CREATE TABLE strand_rules (
    pattern       text     PRIMARY KEY,                         -- a regular expression
    max_in_flight integer  CHECK (max_in_flight >= 0),          -- 0 pauses the strand
    rate_limit    integer  CHECK (rate_limit >= 0),
    rate_period   interval NOT NULL DEFAULT '1s' CHECK (rate_period > '0'),
    position      integer  NOT NULL DEFAULT 0,
    ordered       boolean  NOT NULL DEFAULT false,              -- one job at a time, by id
    halt_on_dead  boolean  NOT NULL DEFAULT false               -- a dead job holds up the rest
);

-- Each tick enqueues one job.
CREATE TABLE crons (
    name         text    PRIMARY KEY,
    schedule     text    NOT NULL,                              -- five or six fields
    time_zone    text    NOT NULL DEFAULT 'UTC',
    queue        text    NOT NULL DEFAULT 'default',
    type         text    NOT NULL,
    payload      jsonb   NOT NULL DEFAULT '{}',
    priority     integer NOT NULL DEFAULT 0,
    strand       text,
    unique_key   text,                                          -- a tick is skipped while it is held
    timeout      interval CHECK (timeout > '0'),
    max_attempts integer NOT NULL DEFAULT 25 CHECK (max_attempts >= 1),
    paused       boolean NOT NULL DEFAULT false,
    next_run_at  timestamptz,                                   -- assigned
    last_run_at  timestamptz,                                   -- assigned
    meta         jsonb,
    expires_after interval CHECK (expires_after > '0')          -- from the tick
);

-- How far each source of jobs, such as an outbox, has been enqueued.
CREATE TABLE bookmarks (
    name     text PRIMARY KEY,
    position text NOT NULL                                      -- in its producer's own terms
);

-- Read-only. A row for each failure, deleted with its job.
CREATE TABLE job_errors (
    job_id    bigint      NOT NULL,
    attempt   integer     NOT NULL,
    error     text,
    backtrace text,
    worker    text        NOT NULL,
    failed_at timestamptz NOT NULL
);

-- Read-only. Each queue's jobs by status, from counters.
CREATE TABLE queue_stats (
    queue           text   NOT NULL,
    scheduled       bigint NOT NULL,
    ready           bigint NOT NULL,
    in_flight       bigint NOT NULL,
    retrying        bigint NOT NULL,
    completed       bigint NOT NULL,                            -- those that are still kept
    dead            bigint NOT NULL,
    cancelled       bigint NOT NULL,                            -- those that are still kept
    oldest_ready_at timestamptz,                                -- the earliest run_at of a ready job
    pending         bigint NOT NULL
);

-- Read-only. Each flow that has jobs. Skipped jobs are in none of the counts.
CREATE TABLE flows (
    flow        text        NOT NULL,
    status      text        NOT NULL,                           -- unfinished, completed, failed or skipped
    unfinished  bigint      NOT NULL,
    completed   bigint      NOT NULL,
    failed      bigint      NOT NULL,
    created_at  timestamptz NOT NULL,
    finished_at timestamptz
);

-- Read-only. Each step of each flow, and each signal received, as @name.
CREATE TABLE flow_steps (
    flow       text   NOT NULL,
    step       text   NOT NULL,
    status     text   NOT NULL,
    unfinished bigint NOT NULL,
    completed  bigint NOT NULL,
    failed     bigint NOT NULL,
    result     jsonb                                            -- a signal's
);

-- Read-only. Each dead job that halts its strand.
CREATE TABLE halted_strands (
    strand text   NOT NULL,
    job_id bigint NOT NULL
);

-- Read-only. The connections that listen for, wait for or hold jobs.
CREATE TABLE workers (
    pid              integer     NOT NULL,
    application_name text        NOT NULL,
    client_addr      text        NOT NULL,
    channels         text[]      NOT NULL,                      -- what it listens to
    prefetch         integer     NOT NULL,
    in_flight        bigint      NOT NULL,                      -- delivered to it, and not settled
    connected_at     timestamptz NOT NULL
);

-- Read-only. Sums for each minute, queue and type, kept for 30 days even if the jobs are not.
CREATE TABLE job_history (
    minute       timestamptz NOT NULL,
    queue        text        NOT NULL,
    type         text        NOT NULL,
    enqueued     bigint      NOT NULL,
    taken        bigint      NOT NULL,
    completed    bigint      NOT NULL,
    failed       bigint      NOT NULL,                          -- attempts, a dead job's last included
    dead         bigint      NOT NULL,
    cancelled    bigint      NOT NULL,
    wait_seconds float8      NOT NULL,                          -- taken_at - run_at, over those taken
    run_seconds  float8      NOT NULL                           -- over the deliveries that ended
);

-- Read-only, for operators and admins. Who changed jobs, settings, users and databases, for 90 days.
CREATE TABLE audit_log (
    at               timestamptz NOT NULL,
    user_name        text,
    client_addr      text,
    application_name text        NOT NULL,
    command          text        NOT NULL,
    relation         text,
    statement        text        NOT NULL,                      -- the first 1 KiB
    statements       bigint      NOT NULL,                      -- its runs in the minute from at
    rows             bigint      NOT NULL
);

-- Read-only. The nodes of the cluster, as the leader sees them. A single server has none.
CREATE TABLE cluster_nodes (
    id             bigint NOT NULL,
    address        text   NOT NULL,                             -- where other nodes reach it
    role           text   NOT NULL,                             -- leader, follower or learner
    answering      boolean,
    lag            bigint,                                      -- entries of the log that it lacks
    voting         boolean,
    rolled_back_at timestamptz,                                 -- when it ran from an older copy
    version        bigint                                       -- of the formats that it can read
);

CREATE VIEW failed_jobs AS SELECT * FROM jobs WHERE status IN ('retrying', 'dead');
