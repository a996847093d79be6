-- The tables, written as PostgreSQL would declare them. They are built in: this file is for
-- reading, and a test keeps its names and types true.

CREATE TABLE jobs (
    id               bigint      PRIMARY KEY,                   -- assigned; rises, and is never reused
    queue            text        NOT NULL DEFAULT 'default',
    type             text        NOT NULL,                      -- what to run
    payload          jsonb       NOT NULL DEFAULT '{}',         -- returned byte for byte
    priority         integer     NOT NULL DEFAULT 0,            -- lower runs first
    status           text        NOT NULL,                      -- derived
    run_at           timestamptz NOT NULL DEFAULT now(),        -- not delivered before this
    attempts         integer     NOT NULL DEFAULT 0,            -- failed runs
    max_attempts     integer     NOT NULL DEFAULT 25     CHECK (max_attempts >= 1),
    backoff_base     interval    NOT NULL DEFAULT '15s'  CHECK (backoff_base >= '0'),
    backoff_exponent float8      NOT NULL DEFAULT 4      CHECK (backoff_exponent >= 0),
    backoff_jitter   interval    NOT NULL DEFAULT '30s'  CHECK (backoff_jitter >= '0'),
    timeout          interval                            CHECK (timeout > '0'),
    losses           integer     NOT NULL DEFAULT 0,            -- deliveries that ended in silence
    unique_key       text,
    unique_while     text        NOT NULL DEFAULT 'active',
    strand           text,
    stage            integer     NOT NULL DEFAULT 0,
    checkpoint       jsonb,                                     -- saved by touch
    result           jsonb,                                     -- saved by ack
    receipt          text,                                      -- set while in flight
    worker           text,                                      -- set while in flight
    last_error       text,
    created_at       timestamptz NOT NULL,
    taken_at         timestamptz,                               -- the latest delivery
    finished_at      timestamptz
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
