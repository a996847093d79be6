CREATE TABLE {table} (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- As in jobwire's `jobs`. NULL is its default.
    queue            text,
    type             text NOT NULL,
    payload          jsonb,
    priority         integer,
    run_at           timestamptz,
    max_attempts     integer,
    backoff_base     interval,
    backoff_exponent double precision,
    backoff_jitter   interval,
    timeout          interval,
    unique_key       text,
    unique_while     text,
    strand           text,
    created_at       timestamptz,
    meta             jsonb,
    expires_at       timestamptz,
    flow             text,
    step             text,
    after            text[],
    run_if           text,
    -- The transaction that added the row, and when.
    txid             bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint,
    added_at         timestamptz NOT NULL DEFAULT clock_timestamp() CHECK (isfinite(added_at)),
    -- Why jobwire refused it. Set it to NULL to have the row sent again.
    error            text
);
CREATE INDEX ON {table} (id) WHERE error IS NULL;
CREATE INDEX ON {table} (txid, id) WHERE error IS NULL;

CREATE OR REPLACE FUNCTION {table}() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NOTIFY jobwire_outbox; RETURN NULL; END $$;
CREATE TRIGGER wake_relay AFTER INSERT OR UPDATE ON {table}
FOR EACH STATEMENT EXECUTE FUNCTION {table}();
