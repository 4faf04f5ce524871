-- Format 1. Every name starts with asched_, since the file may hold the application's tables too.
-- Times are microseconds from 1970 UTC. Each `data` is a row of asched.core.rows as JSON; the
-- columns beside it repeat what queries need.

CREATE TABLE asched_meta (
    name  TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) WITHOUT ROWID;

INSERT INTO asched_meta VALUES ('format', 1), ('serial', 0);

CREATE TABLE asched_job (
    id         INTEGER PRIMARY KEY,
    key        TEXT NOT NULL CONSTRAINT job_key_is_unique UNIQUE,
    state      TEXT,  -- NULL for a step of a chain.
    lane       TEXT NOT NULL,
    priority   INTEGER NOT NULL,
    due        INTEGER,
    node       INTEGER,
    clock_mark INTEGER,
    data       TEXT NOT NULL,
    CONSTRAINT a_claimed_job_is_not_due CHECK (node IS NULL OR node = 0 OR due IS NULL)
);

CREATE INDEX asched_job_waiting ON asched_job (lane, priority, due) WHERE due IS NOT NULL;

CREATE INDEX asched_job_claimed ON asched_job (node, lane) WHERE node IS NOT NULL;

CREATE INDEX asched_job_marked ON asched_job (clock_mark) WHERE clock_mark IS NOT NULL;

-- The first waiting job of each lane and priority. A claim starts here, so its cost depends neither
-- on the number of lanes nor on how much is due in lanes that the node does not serve.
CREATE TABLE asched_head (
    lane     TEXT NOT NULL,
    priority INTEGER NOT NULL,
    due      INTEGER NOT NULL,
    job      INTEGER NOT NULL,
    PRIMARY KEY (lane, priority)
) WITHOUT ROWID;

CREATE INDEX asched_head_order ON asched_head (priority, due, job);

CREATE TABLE asched_definition (
    id   INTEGER PRIMARY KEY,
    key  TEXT NOT NULL CONSTRAINT definition_key_is_unique UNIQUE,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);

-- Which jobs and definitions depend on what.
CREATE TABLE asched_use (
    used TEXT NOT NULL,
    user TEXT NOT NULL,
    PRIMARY KEY (used, user)
) WITHOUT ROWID;

CREATE TABLE asched_history (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    at     INTEGER NOT NULL,
    key    TEXT NOT NULL,
    is_run INTEGER NOT NULL,
    class  TEXT NOT NULL,
    data   TEXT NOT NULL
);

CREATE INDEX asched_history_of_job ON asched_history (key);

CREATE INDEX asched_history_age ON asched_history (class, at);

CREATE TABLE asched_part (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    at    INTEGER,
    data  TEXT NOT NULL
);

CREATE INDEX asched_part_of_owner ON asched_part (owner);

CREATE INDEX asched_part_age ON asched_part (at) WHERE at IS NOT NULL;

CREATE TABLE asched_task (
    key  TEXT PRIMARY KEY,
    name TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE asched_node (
    id   INTEGER PRIMARY KEY,
    data TEXT NOT NULL
);

-- Apart from asched_node, so that a renewal does not rewrite a node's declarations.
CREATE TABLE asched_lease (
    node       INTEGER PRIMARY KEY,
    name       TEXT NOT NULL,
    length     INTEGER NOT NULL,
    beats      INTEGER NOT NULL,
    renewed_at INTEGER
);
