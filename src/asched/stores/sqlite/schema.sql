-- Every name starts with asched_, since the file may hold the application's tables too.
-- Times are microseconds from 1970 UTC. Rows of asched.core.rows are kept as JSON, and the columns beside
-- the JSON repeat what queries need. A migration runs this too, to make what is missing.

CREATE TABLE IF NOT EXISTS asched_meta (
    name  TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) WITHOUT ROWID;

INSERT OR IGNORE INTO asched_meta VALUES ('serial', 0), ('node changes', 0);

CREATE TABLE asched_job (
    id          INTEGER PRIMARY KEY,
    key         TEXT NOT NULL CONSTRAINT job_key_is_unique UNIQUE,
    kind        TEXT NOT NULL,  -- 'job' or 'step'.
    state       TEXT NOT NULL,
    lane        TEXT NOT NULL,
    rank        INTEGER NOT NULL,
    due         INTEGER,
    holder      TEXT,
    node        INTEGER,
    clock_mark  INTEGER,
    listens_for TEXT,
    gate        TEXT,  -- Its class and its limit_key, if it has one.
    failure     TEXT,  -- See asched.core.rules.failures.
    shown       TEXT NOT NULL,
    runtime     TEXT NOT NULL,
    CONSTRAINT a_job_on_a_node_is_not_due CHECK (node IS NULL OR due IS NULL)
);

CREATE INDEX asched_job_waiting ON asched_job (lane, rank, due) WHERE due IS NOT NULL;

CREATE INDEX asched_job_of_key ON asched_job (gate, lane, rank, due) WHERE due IS NOT NULL AND gate IS NOT NULL;

CREATE INDEX asched_job_claimed ON asched_job (holder, node, lane) WHERE holder IS NOT NULL;

CREATE INDEX asched_job_marked ON asched_job (clock_mark) WHERE clock_mark IS NOT NULL;

CREATE INDEX asched_job_listening ON asched_job (listens_for) WHERE listens_for IS NOT NULL;

CREATE INDEX asched_job_failing ON asched_job (failure, state) WHERE failure IS NOT NULL;

-- Apart from asched_job, since SQLite writes all of a row whenever any of it changes.
CREATE TABLE asched_job_definition (
    job  INTEGER PRIMARY KEY,
    data TEXT NOT NULL
);

-- The first waiting job of each lane and rank. A claim starts here, so its cost depends neither
-- on the number of lanes nor on how much is due in lanes that the node does not serve.
CREATE TABLE asched_head (
    lane TEXT NOT NULL,
    rank INTEGER NOT NULL,
    due  INTEGER NOT NULL,
    job  INTEGER NOT NULL,
    PRIMARY KEY (lane, rank)
) WITHOUT ROWID;

CREATE INDEX asched_head_order ON asched_head (rank, due, job);

CREATE TABLE asched_definition (
    id         INTEGER PRIMARY KEY,
    key        TEXT NOT NULL CONSTRAINT definition_key_is_unique UNIQUE,
    kind       TEXT NOT NULL,
    changed_at INTEGER,
    data       TEXT NOT NULL
);

CREATE INDEX asched_definition_changed ON asched_definition (changed_at) WHERE changed_at IS NOT NULL;

-- Which definitions each job depends on, and which version of each it has copied from.
CREATE TABLE asched_job_use (
    used    TEXT NOT NULL,
    version INTEGER NOT NULL,
    job     INTEGER NOT NULL,
    PRIMARY KEY (used, version, job)
) WITHOUT ROWID;

-- Which definitions each definition names.
CREATE TABLE asched_definition_use (
    used       TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (used, definition)
) WITHOUT ROWID;

CREATE INDEX asched_definition_use_by ON asched_definition_use (definition);

CREATE TABLE IF NOT EXISTS asched_history (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    at     INTEGER NOT NULL,
    key    TEXT NOT NULL,
    is_run INTEGER NOT NULL,
    class  TEXT NOT NULL,
    data   TEXT NOT NULL
);

ALTER TABLE asched_history ADD COLUMN batch TEXT;

-- These three are for attempts. `setback` is the status of one that has not succeeded.
ALTER TABLE asched_history ADD COLUMN started INTEGER;

ALTER TABLE asched_history ADD COLUMN late INTEGER;

ALTER TABLE asched_history ADD COLUMN setback TEXT;

CREATE INDEX asched_history_attempts ON asched_history (at, late, started) WHERE late IS NOT NULL;

CREATE INDEX asched_history_setbacks ON asched_history (setback, id, at, key) WHERE setback IS NOT NULL;

CREATE INDEX asched_history_setbacks_of_job ON asched_history (key, setback) WHERE setback IS NOT NULL;

CREATE INDEX asched_history_of_batch ON asched_history (batch) WHERE batch IS NOT NULL;

CREATE INDEX IF NOT EXISTS asched_history_of_job ON asched_history (key);

CREATE INDEX IF NOT EXISTS asched_history_age ON asched_history (class, at);

CREATE TABLE asched_chain_copy (
    run_id TEXT PRIMARY KEY,
    chains TEXT NOT NULL,
    event  TEXT
);

CREATE TABLE asched_step_result (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL,
    data   TEXT NOT NULL
);

CREATE INDEX asched_step_result_of_run ON asched_step_result (run_id);

-- The events that wait for a handler, behind the one in its own row.
CREATE TABLE asched_event (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    job  INTEGER NOT NULL,
    at   INTEGER NOT NULL,
    data TEXT NOT NULL
);

CREATE INDEX asched_event_of_job ON asched_event (job);

CREATE INDEX asched_event_age ON asched_event (at);

-- Events that a node has yet to hand to their listeners. Only a copy of a PostgreSQL store brings any here.
CREATE TABLE asched_outbox (
    id   INTEGER PRIMARY KEY,
    data TEXT NOT NULL
);

-- See asched.core.rules.turns. A turn gets a new id each time that it is saved, which breaks ties.
CREATE TABLE asched_turn (
    id      INTEGER PRIMARY KEY,
    gate    TEXT NOT NULL,
    lane    TEXT NOT NULL,
    lane_id INTEGER NOT NULL,
    rank    INTEGER NOT NULL,
    at      INTEGER,
    set_at  INTEGER NOT NULL,
    CONSTRAINT one_turn_a_queue UNIQUE (gate, lane_id, rank)
);

CREATE INDEX asched_turn_in_lane ON asched_turn (lane_id, rank, at) WHERE at IS NOT NULL;

CREATE INDEX asched_turn_time ON asched_turn (at) WHERE at IS NOT NULL;

CREATE TABLE asched_wakeup (
    id   INTEGER PRIMARY KEY,
    gate TEXT NOT NULL,
    lane TEXT,
    rank INTEGER,
    due  INTEGER
);

CREATE TABLE asched_start (
    gate    TEXT NOT NULL,
    at      INTEGER NOT NULL,
    count   INTEGER NOT NULL,
    total   INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (gate, at, total)
) WITHOUT ROWID;

CREATE INDEX asched_start_expiry ON asched_start (expires);

-- The latest pause of everything. That of a class is in its definition.
CREATE TABLE asched_pause (
    id    INTEGER PRIMARY KEY CHECK (id = 1),
    since INTEGER NOT NULL,
    until INTEGER
);

CREATE TABLE asched_batch (
    id    INTEGER PRIMARY KEY,
    key   TEXT NOT NULL CONSTRAINT batch_key_is_unique UNIQUE,
    ended INTEGER,
    data  TEXT NOT NULL
);

CREATE INDEX asched_batch_ended ON asched_batch (ended) WHERE ended IS NOT NULL;

CREATE TABLE asched_tally (
    id        INTEGER PRIMARY KEY,
    batch     TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    failed    INTEGER NOT NULL
);

CREATE TABLE asched_task_default (
    key  TEXT PRIMARY KEY,
    data TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS asched_task (
    key  TEXT PRIMARY KEY,
    name TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE asched_node (
    id   INTEGER PRIMARY KEY,
    data TEXT NOT NULL
);

-- Apart from asched_node, so that a heartbeat does not rewrite a node's declarations.
CREATE TABLE asched_lease (
    node          INTEGER PRIMARY KEY,
    name          TEXT NOT NULL,
    length        INTEGER NOT NULL,
    heartbeats    INTEGER NOT NULL,
    renewed_at    INTEGER,
    process_lock  INTEGER,
    draining      INTEGER NOT NULL,
    blocked_since INTEGER,
    silent_for    INTEGER NOT NULL,
    silent_since  INTEGER
);
