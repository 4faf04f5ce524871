-- Format 1. Times are microseconds from 1970 UTC. Each `data` is a row of asched.core.rows as JSON,
-- kept as text since jsonb has no NUL; the columns beside it repeat what queries need.

CREATE TABLE asched.meta (
    name  text PRIMARY KEY,
    value bigint NOT NULL
);

-- The identity tells whether a caller's connection is to this store.
INSERT INTO asched.meta VALUES ('format', 1), ('identity', floor(random() * 1e15));

CREATE SEQUENCE asched.serial;

-- An index entry holds about 2,700 bytes, and the key of a deeply nested step may have more.
CREATE FUNCTION asched.short(key text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN octet_length(key) < 800 THEN key ELSE left(key, 200) || hashtextextended(key, 0)::text END $$;

CREATE TABLE asched.job (
    id         bigint PRIMARY KEY,
    key        text COLLATE "C" NOT NULL,
    state      text,  -- NULL for a step of a chain.
    lane       text COLLATE "C" NOT NULL,
    lane_id    bigint GENERATED ALWAYS AS (hashtextextended(lane, 0)) STORED,
    priority   bigint NOT NULL,
    due        bigint,
    node       bigint,
    clock_mark bigint,
    data       text NOT NULL,
    CONSTRAINT a_claimed_job_is_not_due CHECK (node IS NULL OR node = 0 OR due IS NULL)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE UNIQUE INDEX job_key ON asched.job (asched.short(key));

CREATE INDEX job_in_line ON asched.job (priority, due, id) WHERE due IS NOT NULL;

CREATE INDEX job_in_lane ON asched.job (lane_id, priority, due, id) WHERE due IS NOT NULL;

CREATE INDEX job_claimed ON asched.job (node) WHERE node IS NOT NULL;

CREATE INDEX job_marked ON asched.job (clock_mark) WHERE clock_mark IS NOT NULL;

CREATE TABLE asched.definition (
    id   bigint PRIMARY KEY,
    key  text COLLATE "C" NOT NULL UNIQUE,
    kind text NOT NULL,
    data text NOT NULL
);

-- Which jobs and definitions depend on what.
CREATE TABLE asched.use (
    used    text COLLATE "C" NOT NULL,
    used_by text COLLATE "C" NOT NULL
);

CREATE UNIQUE INDEX use_pair ON asched.use (used, asched.short(used_by));

ALTER TABLE asched.use REPLICA IDENTITY FULL;

CREATE TABLE asched.history (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     bigint NOT NULL,
    key    text COLLATE "C" NOT NULL,
    is_run bigint NOT NULL,
    class  text COLLATE "C" NOT NULL,
    data   text NOT NULL
);

CREATE INDEX history_of_job ON asched.history (key, id);

CREATE INDEX history_age ON asched.history (class, at);

CREATE TABLE asched.part (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner text COLLATE "C" NOT NULL,
    at    bigint,
    data  text NOT NULL
);

CREATE INDEX part_of_owner ON asched.part (owner, id);

CREATE INDEX part_age ON asched.part (at) WHERE at IS NOT NULL;

CREATE TABLE asched.task (
    key  text COLLATE "C" PRIMARY KEY,
    name text NOT NULL
);

CREATE TABLE asched.node (
    id   bigint PRIMARY KEY,
    data text NOT NULL
);

-- Apart from asched.node, so that a renewal does not rewrite a node's declarations.
CREATE TABLE asched.lease (
    node       bigint PRIMARY KEY,
    name       text NOT NULL,
    length     bigint NOT NULL,
    beats      bigint NOT NULL,
    renewed_at bigint
);
