-- Times are microseconds from 1970 UTC. Rows of asched.core.rows are kept as JSON, in text columns since
-- jsonb has no NUL. The columns beside the JSON repeat what queries need.
-- A migration runs this too, to make what is missing.

CREATE TABLE IF NOT EXISTS asched.meta (
    name  text PRIMARY KEY,
    value bigint NOT NULL
);

-- The identity tells whether a caller's connection is to this store.
INSERT INTO asched.meta VALUES ('identity', floor(random() * 1e15)), ('node changes', 0) ON CONFLICT DO NOTHING;

CREATE SEQUENCE IF NOT EXISTS asched.serial;

-- Each definition has a row here too, with only its id and key. So one unique index covers all names.
CREATE TABLE asched.job (
    id          bigint PRIMARY KEY,
    key         text COLLATE "C" NOT NULL UNIQUE,
    kind        text NOT NULL,  -- 'job', 'step' or 'definition'.
    state       text,
    lane        text COLLATE "C",
    lane_id     bigint,  -- A hash of the lane. It is negative for the lane of a declared job.
    declared    boolean GENERATED ALWAYS AS (lane_id < 0) STORED,
    rank        bigint,
    due         bigint,
    holder      text COLLATE "C",
    node        bigint,
    clock_mark  bigint,
    listens_for text COLLATE "C",
    gate        text COLLATE "C",  -- Its class and its limit_key, if it has one.
    failure     text COLLATE "C",  -- See asched.core.rules.failures.
    shown       text,
    runtime     text,
    definition  text,  -- The server keeps a long one apart from the row, and writes it only when it changes.
    CONSTRAINT a_job_on_a_node_is_not_due CHECK (node IS NULL OR due IS NULL)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX job_in_line ON asched.job (rank, due, id) WHERE due IS NOT NULL;

CREATE INDEX job_in_lane ON asched.job (lane_id, rank, due, id) WHERE due IS NOT NULL;

CREATE INDEX job_of_key ON asched.job (gate, lane_id, rank, due, id) WHERE due IS NOT NULL AND gate IS NOT NULL;

CREATE INDEX job_declared ON asched.job (declared, rank, due, id) WHERE due IS NOT NULL AND declared;

CREATE INDEX job_claimed ON asched.job (holder, node) WHERE holder IS NOT NULL;

CREATE INDEX job_marked ON asched.job (clock_mark) WHERE clock_mark IS NOT NULL;

CREATE INDEX job_listening ON asched.job (listens_for) WHERE listens_for IS NOT NULL;

CREATE INDEX job_failing ON asched.job (failure) INCLUDE (state, id) WHERE failure IS NOT NULL;

CREATE TABLE asched.definition (
    id         bigint PRIMARY KEY,
    key        text COLLATE "C" NOT NULL UNIQUE,
    kind       text NOT NULL,
    changed_at bigint,
    data       text NOT NULL
);

CREATE INDEX definition_changed ON asched.definition (changed_at) WHERE changed_at IS NOT NULL;

-- Which definitions each job depends on, and which version of each it has copied from.
CREATE TABLE asched.job_use (
    used    text COLLATE "C",
    version bigint,
    job     bigint,
    PRIMARY KEY (used, version, job)
);

-- Which definitions each definition names. Two long keys do not fit in one index entry, so there is no primary key.
CREATE TABLE asched.definition_use (
    used       text COLLATE "C" NOT NULL,
    definition text COLLATE "C" NOT NULL
);

CREATE INDEX definition_use_of ON asched.definition_use (used);

CREATE INDEX definition_use_by ON asched.definition_use (definition);

ALTER TABLE asched.definition_use REPLICA IDENTITY FULL;

CREATE TABLE IF NOT EXISTS asched.history (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     bigint NOT NULL,
    key    text COLLATE "C" NOT NULL,
    is_run bigint NOT NULL,
    class  text COLLATE "C" NOT NULL,
    data   text NOT NULL
);

ALTER TABLE asched.history ADD COLUMN batch text COLLATE "C";

-- These three are for attempts. `setback` is the status of one that has not succeeded.
ALTER TABLE asched.history ADD COLUMN started bigint, ADD COLUMN late bigint, ADD COLUMN setback text COLLATE "C";

CREATE INDEX history_attempts ON asched.history (at) INCLUDE (late, started) WHERE late IS NOT NULL;

CREATE INDEX history_setbacks ON asched.history (setback, id) INCLUDE (at, key) WHERE setback IS NOT NULL;

CREATE INDEX history_setbacks_of_job ON asched.history (key, setback, id) WHERE setback IS NOT NULL;

CREATE INDEX history_of_batch ON asched.history (batch, id) WHERE batch IS NOT NULL;

CREATE INDEX IF NOT EXISTS history_of_job ON asched.history (key, id);

CREATE INDEX history_age ON asched.history (class, at, id);

CREATE TABLE asched.chain_copy (
    run_id text COLLATE "C" PRIMARY KEY,
    chains text NOT NULL,
    event  text
);

CREATE TABLE asched.step_result (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id text COLLATE "C" NOT NULL,
    data   text NOT NULL
);

CREATE INDEX step_result_of_run ON asched.step_result (run_id, id);

-- The events that wait for a handler, behind the one in its own row.
CREATE TABLE asched.event (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job  bigint NOT NULL,
    at   bigint NOT NULL,
    data text NOT NULL
);

CREATE INDEX event_of_job ON asched.event (job, id);

CREATE INDEX event_age ON asched.event (at);

-- Events that were raised in a caller's transaction, until a node hands them to their listeners.
CREATE TABLE asched.outbox (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    data text NOT NULL
);

-- See asched.core.rules.turns. A turn gets a new number each time that it is saved, which breaks ties.
CREATE TABLE asched.turn (
    gate    text COLLATE "C",
    lane    text NOT NULL,
    lane_id bigint,
    rank    bigint,
    at      bigint,
    set_at  bigint NOT NULL,
    number  bigint NOT NULL DEFAULT nextval('asched.serial'),
    PRIMARY KEY (gate, lane_id, rank)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE INDEX turn_in_lane ON asched.turn (lane_id, rank, at, number) WHERE at IS NOT NULL;

CREATE INDEX turn_time ON asched.turn (at) WHERE at IS NOT NULL;

CREATE TABLE asched.wakeup (
    id   bigint PRIMARY KEY DEFAULT nextval('asched.serial'),
    gate text COLLATE "C" NOT NULL,
    lane text,
    rank bigint,
    due  bigint
);

CREATE TABLE asched.start (
    gate    text COLLATE "C",
    at      bigint,
    count   bigint NOT NULL,
    total   bigint,
    expires bigint NOT NULL,
    PRIMARY KEY (gate, at, total)
);

CREATE INDEX start_expiry ON asched.start (expires);

-- The latest pause of everything. That of a class is in its definition.
CREATE TABLE asched.pause (
    id    bigint PRIMARY KEY CHECK (id = 1),
    since bigint NOT NULL,
    until bigint
);

CREATE TABLE asched.batch (
    id    bigint PRIMARY KEY,
    key   text COLLATE "C" NOT NULL UNIQUE,
    ended bigint,
    data  text NOT NULL
);

CREATE INDEX batch_ended ON asched.batch (ended) WHERE ended IS NOT NULL;

CREATE TABLE asched.tally (
    id        bigint PRIMARY KEY DEFAULT nextval('asched.serial'),
    batch     text COLLATE "C" NOT NULL,
    succeeded bigint NOT NULL,
    failed    bigint NOT NULL
);

CREATE TABLE asched.task_default (
    key  text COLLATE "C" PRIMARY KEY,
    data text NOT NULL
);

CREATE TABLE IF NOT EXISTS asched.task (
    key  text COLLATE "C" PRIMARY KEY,
    name text NOT NULL
);

CREATE TABLE asched.node (
    id   bigint PRIMARY KEY,
    data text NOT NULL
);

-- Apart from asched.node, so that a heartbeat does not rewrite a node's declarations.
CREATE TABLE asched.lease (
    node          bigint PRIMARY KEY,
    name          text NOT NULL,
    length        bigint NOT NULL,
    heartbeats    bigint NOT NULL,
    renewed_at    bigint,
    process_lock  bigint,
    draining      boolean NOT NULL,
    blocked_since bigint,
    silent_for    bigint NOT NULL,
    silent_since  bigint
);

-- For the views.

-- jsonb has no NUL, so each is shown as U+FFFD.
CREATE OR REPLACE FUNCTION asched.parse(data text) RETURNS jsonb LANGUAGE sql IMMUTABLE
AS $$ SELECT replace(replace(replace(data, E'\\\\', chr(1)), E'\\u0000', E'\\ufffd'), chr(1), E'\\\\')::jsonb $$;

CREATE OR REPLACE FUNCTION asched.instant(micros bigint) RETURNS timestamptz LANGUAGE sql STABLE
AS $$ SELECT to_timestamp(micros / 1000000) + micros % 1000000 * interval '1 microsecond' $$;

CREATE OR REPLACE FUNCTION asched.repeats(every jsonb) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE jsonb_typeof(every) WHEN 'number' THEN (every::numeric / 1e6)::float8::text || ' seconds'
                  ELSE every #>> '{}' END $$;

CREATE OR REPLACE FUNCTION asched.count_of(arguments text) RETURNS bigint LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE left(arguments, 1) WHEN '[' THEN jsonb_array_length(asched.parse(arguments))
                  WHEN '{' THEN (SELECT count(*) FROM jsonb_object_keys(asched.parse(arguments))) ELSE 0 END $$;
