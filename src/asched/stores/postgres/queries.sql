-- Lists go in and come out as JSON texts, and rows to insert as one array a column.
-- {lock} stands for a locking clause such as FOR UPDATE, or for none.
-- A comparison of rows can begin an index scan, but only its first column can end one. So far bounds are plain columns.

-- name: meta
SELECT name, value FROM asched.meta;

-- name: set_format
INSERT INTO asched.meta (name, value) VALUES ('format', $1) ON CONFLICT (name) DO UPDATE SET value = excluded.value;

-- name: take_serials
SELECT nextval('asched.serial') FROM generate_series(1, :count::bigint);

-- name: take_free_serials
WITH taken AS MATERIALIZED (SELECT nextval('asched.serial') AS serial FROM generate_series(1, :count::bigint))
SELECT serial FROM taken WHERE (SELECT id FROM asched.job WHERE key = :prefix::text || serial) IS NULL;

-- name: last_serial
SELECT last_value - (NOT is_called)::int FROM asched.serial;

-- name: skip_serials
SELECT setval('asched.serial', :last::bigint) FROM asched.serial WHERE :last::bigint >= last_value;

-- name: jobs
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data
          FROM asched.job
         WHERE key = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json))) AND kind <> 'definition'
        {lock}) AS found;

-- name: jobs_by_id
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data FROM asched.job WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]) {lock}) AS found;

-- name: scan_jobs
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data FROM asched.job WHERE id > :after AND kind <> 'definition' ORDER BY id LIMIT :limit) AS found;

-- name: list_jobs
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data
          FROM asched.job
         WHERE id < :before AND kind = 'job' AND strpos(key, :search) > 0 AND starts_with(key, :prefix)
           AND (:state::text IS NULL OR :state::text =
                CASE WHEN due <= :as_of AND strpos(shown, 'remote_from') > 0 THEN 'REMOTE' ELSE state END)
           AND (:error::text IS NULL OR starts_with(failure, :error::text))
           AND (:repeats::boolean IS NULL OR :repeats::boolean = (strpos(shown, 'repeats') > 0))
           AND (:tasks::text IS NULL OR node IS NOT NULL OR coalesce(:tasks::text::jsonb @> (lane::jsonb -> 'task'), true))
           AND (:job_class::text IS NULL OR node IS NOT NULL OR lane::jsonb ->> 'task' IS NULL
                OR lane::jsonb ->> 'job_class' = :job_class::text)
         ORDER BY id DESC
         LIMIT :limit) AS found;

-- name: ids_with_prefix
SELECT string_agg(id::text, ',')
  FROM (SELECT id
          FROM asched.job
         WHERE key >= :prefix::text AND key <= :last::text AND kind = 'job'
         ORDER BY key
         LIMIT :limit) AS found;

-- name: newest_small_jobs
SELECT string_agg({job}, ',')
  FROM (SELECT * FROM asched.job WHERE kind <> 'definition' ORDER BY id DESC LIMIT :limit) AS job
 WHERE octet_length(runtime) + octet_length(definition) < 8000;

-- name: count_jobs
SELECT coalesce(json_object_agg(state, jobs)::text, '{}')
  FROM (SELECT CASE WHEN due <= :as_of AND strpos(shown, 'remote_from') > 0 THEN 'REMOTE' ELSE state END AS state,
               count(*) AS jobs
          FROM asched.job
         WHERE kind = 'job'
         GROUP BY 1) AS found;

-- name: first_in_line
-- With next_due, which spares a claim a round trip.
SELECT string_agg(json_build_array(rank, due, id, lane)::text, ','),
       (SELECT min((SELECT min(due) FROM asched.job WHERE rank = wanted AND due > :now))
          FROM generate_series(0, 5) AS wanted)
  FROM (SELECT job.*
          FROM generate_series(0, :last::int) AS wanted,
       LATERAL (SELECT rank, due, id, lane
                  FROM asched.job
                 WHERE rank = wanted AND due <= :now
                 ORDER BY due, id
                 LIMIT :limit) AS job
         LIMIT :limit) AS found;

-- name: due_heads
-- One look-up for each lane and rank, however many jobs wait there. Each declared job has a lane of its own, and most
-- are not due, so those are left to due_declared.
WITH RECURSIVE head AS (
    (SELECT lane_id, rank, due, id, lane
       FROM asched.job
      WHERE due IS NOT NULL AND lane_id >= 0
      ORDER BY lane_id, rank, due, id
      LIMIT 1)
    UNION ALL
    SELECT next.*
      FROM head,
   LATERAL (SELECT lane_id, rank, due, id, lane
              FROM asched.job
             WHERE due IS NOT NULL AND (lane_id, rank) >= (head.lane_id, head.rank + 1)
             ORDER BY lane_id, rank, due, id
             LIMIT 1) AS next
)
SELECT string_agg(json_build_array(rank, due, id, lane)::text, ',')
  FROM head
 WHERE due <= :now AND rank <= :last;

-- name: due_declared
-- With ANY in place of =, `declared` stays in the order, which only job_declared can then give.
SELECT string_agg(json_build_array(rank, due, id, lane)::text, ',')
  FROM (SELECT job.*
          FROM generate_series(0, :last::int) AS wanted,
       LATERAL (SELECT rank, due, id, lane
                  FROM asched.job
                 WHERE declared = ANY (ARRAY[true]) AND declared AND rank = wanted AND due <= :now
                 ORDER BY declared, due, id
                 LIMIT :limit) AS job
         LIMIT :limit) AS found;

-- name: first_in_lanes
SELECT string_agg(json_build_array(job.rank, job.due, job.id, job.lane)::text, ',')
  FROM unnest(:lanes::bigint[], :ranks::bigint[], :counts::bigint[]) AS wanted (lane_id, rank, count),
LATERAL (SELECT rank, due, id, lane
           FROM asched.job
          WHERE lane_id = ANY (ARRAY[wanted.lane_id]) AND rank = wanted.rank AND due <= :now
          ORDER BY lane_id, due, id
          LIMIT wanted.count) AS job;

-- name: take_from_lanes
-- With ANY in place of =, lane_id stays in the order, which only job_in_lane can then give.
SELECT string_agg(taken.data, ',')
  FROM unnest(:lanes::bigint[], :ranks::bigint[], :counts::bigint[]) AS wanted (lane_id, rank, count),
LATERAL (SELECT {job} AS data
           FROM asched.job
          WHERE lane_id = ANY (ARRAY[wanted.lane_id]) AND rank = wanted.rank AND due <= :now
          ORDER BY lane_id, due, id
          LIMIT wanted.count
         {lock}) AS taken;

-- name: next_due
SELECT min((SELECT min(due) FROM asched.job WHERE rank = wanted AND due > :now)) FROM generate_series(0, 5) AS wanted;

-- name: claimed
WITH claimed AS MATERIALIZED (SELECT id FROM asched.job WHERE holder IS NOT NULL)
SELECT string_agg({job}, ',')
  FROM asched.job
 WHERE id = ANY (ARRAY(SELECT id FROM claimed WHERE id < :before ORDER BY id DESC LIMIT :limit));

-- name: running_chains
SELECT string_agg({job}, ',') FROM asched.job WHERE holder = 'chain';

-- name: held_by
SELECT string_agg({job}, ',') FROM asched.job WHERE holder = 'node' AND node = :node;

-- name: runtimes_held_by
SELECT string_agg(coalesce(nullif(runtime, ''), '?'), ',') FROM asched.job WHERE holder = 'node' AND node = :node;

-- name: claims_by_lane
SELECT coalesce(json_object_agg(lane, claims)::text, '{}')
  FROM (SELECT lane, count(*) AS claims FROM asched.job WHERE holder = 'node' GROUP BY lane) AS found;

-- name: marked_after
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data
          FROM asched.job
         WHERE clock_mark > :instant
         ORDER BY clock_mark
         LIMIT :limit
        {lock}) AS found;

-- name: add_jobs
INSERT INTO asched.job (key, kind, id, state, lane, rank, due, holder, node, clock_mark, listens_for, gate, failure,
                        shown, runtime, lane_id, definition)
SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[], $5::text[], $6::bigint[], $7::bigint[],
                     $8::text[], $9::bigint[], $10::bigint[], $11::text[], $12::text[], $13::text[], $14::text[],
                     $15::text[], $16::bigint[], $17::text[]);

-- name: put_jobs
-- A definition that has not changed is given as NULL. With BETWEEN in place of =, each job is looked up by its id,
-- however small the table was when the plan was made. A row that was not locked first comes with the version expected.
UPDATE asched.job
   SET state = new.state, lane = new.lane, rank = new.rank, due = new.due, holder = new.holder, node = new.node,
       clock_mark = new.clock_mark, listens_for = new.listens_for, gate = new.gate, failure = new.failure,
       shown = new.shown, runtime = new.runtime, lane_id = new.lane_id,
       definition = coalesce(new.definition, job.definition)
  FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::text[], $7::bigint[], $8::bigint[],
              $9::text[], $10::text[], $11::text[], $12::text[], $13::text[], $14::bigint[], $15::text[], $16::text[])
       AS new (id, state, lane, rank, due, holder, node, clock_mark, listens_for, gate, failure, shown, runtime,
               lane_id, definition, version)
 WHERE job.id BETWEEN new.id AND new.id AND (new.version IS NULL OR job.xmin::text = new.version);

-- name: drop_jobs
-- As put_jobs.
DELETE FROM asched.job
 USING unnest($1::bigint[], $2::text[]) AS old (id, version)
 WHERE job.id BETWEEN old.id AND old.id AND (old.version IS NULL OR job.xmin::text = old.version);

-- name: delete_jobs
DELETE FROM asched.job WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);

-- name: add_job_uses
INSERT INTO asched.job_use (used, version, job)
SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[])
    ON CONFLICT DO NOTHING;

-- name: delete_job_uses
DELETE FROM asched.job_use
 WHERE ctid = ANY (ARRAY(
       SELECT (SELECT ctid
                 FROM asched.job_use
                WHERE used = item ->> 0 AND version = (item ->> 1)::bigint AND job = (item ->> 2)::bigint)
         FROM json_array_elements(:uses::text::json) AS item));

-- name: delete_all_uses_of_job
-- It reads the whole table, but only a row that cannot be read needs it.
DELETE FROM asched.job_use WHERE job = :job;

-- name: jobs_using
SELECT string_agg(json_build_array(version, job)::text, ',')
  FROM (SELECT version, job
          FROM asched.job_use
         WHERE used = :key AND (version, job) > (:version, :job) AND version < :below
         ORDER BY version, job
         LIMIT :limit) AS found;

-- name: keys_used_by_jobs
SELECT coalesce(json_agg(wanted)::text, '[]')
  FROM json_array_elements_text(:keys::text::json) AS wanted
 WHERE (SELECT used FROM asched.job_use WHERE used >= wanted ORDER BY used LIMIT 1) = wanted;

-- name: definitions
SELECT string_agg(data, ',')
  FROM (SELECT {definition} AS data
          FROM asched.definition
         WHERE key = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)))
        {lock}) AS found;

-- name: list_definitions
SELECT string_agg({definition}, ',') FROM asched.definition WHERE kind = coalesce(:kind::text, kind);

-- name: changed_definitions
SELECT string_agg({definition}, ',') FROM asched.definition WHERE changed_at IS NOT NULL;

-- name: reserve_names
INSERT INTO asched.job (id, key, kind) SELECT *, 'definition' FROM unnest($1::bigint[], $2::text[]);

-- name: add_definitions
INSERT INTO asched.definition (id, key, kind, changed_at, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[], $5::text[]);

-- name: put_definitions
INSERT INTO asched.definition (id, key, kind, changed_at, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[], $5::text[])
    ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, changed_at = excluded.changed_at, data = excluded.data;

-- name: delete_definitions
DELETE FROM asched.definition WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);

-- name: add_definition_uses
INSERT INTO asched.definition_use (used, definition) SELECT * FROM unnest($1::text[], $2::text[]);

-- name: delete_definition_uses
DELETE FROM asched.definition_use WHERE definition = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)));

-- name: definitions_using
SELECT coalesce(json_agg(definition)::text, '[]')
  FROM asched.definition_use
 WHERE used = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)));

-- name: taken_keys
SELECT coalesce(json_agg(key)::text, '[]')
  FROM asched.job
 WHERE key = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)));

-- name: keys
SELECT coalesce(json_agg(key)::text, '[]')
  FROM (SELECT key FROM asched.definition
         UNION ALL
       (SELECT key FROM asched.job WHERE kind = 'job' ORDER BY id DESC LIMIT :limit)) AS found;

-- name: append_history
INSERT INTO asched.history (at, key, is_run, class, data, batch, started, late, setback)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::bigint[],
                     $8::bigint[], $9::text[]);

-- name: history
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data
          FROM asched.history
         WHERE id < :before AND is_run >= :runs_only::boolean::int
           AND (:has::text IS NULL OR strpos(data, :has::text) > 0)
         ORDER BY id DESC
         LIMIT :limit) AS found;

-- name: history_of_job
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data
          FROM asched.history
         WHERE key >= :key AND (key, id) < (:key, :before) AND is_run >= :runs_only::boolean::int
           AND (:has::text IS NULL OR strpos(data, :has::text) > 0)
         ORDER BY key DESC, id DESC
         LIMIT :limit) AS found;

-- name: setbacks
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data
          FROM asched.history
         WHERE setback >= :status AND (setback, id) < (:status, :before)
         ORDER BY setback DESC, id DESC
         LIMIT :limit) AS found;

-- name: setbacks_of_job
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data
          FROM asched.history
         WHERE key = ANY (ARRAY[:key::text]) AND setback = :status AND id < :before
         ORDER BY key DESC, id DESC
         LIMIT :limit) AS found;

-- name: runs_of_batch
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data
          FROM asched.history
         WHERE batch >= :key AND (batch, id) < (:key, :before) AND is_run = 1
           AND (:has::text IS NULL OR strpos(data, :has::text) > 0)
         ORDER BY batch DESC, id DESC
         LIMIT :limit) AS found;

-- name: scan_history
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data FROM asched.history WHERE id > :after ORDER BY id LIMIT :limit) AS found;

-- name: describe_old_attempts
-- For the lines that format 1 wrote. It does not parse them, so one that cannot be read shows as failed.
UPDATE asched.history
   SET (started, late, setback) =
       (SELECT coalesce(began, at), CASE strpos(data, '"attempt":') WHEN 0 THEN greatest(began - due, 0) ELSE 0 END,
               CASE WHEN strpos(data, '"status":"STOPPED"') > 0 THEN 'STOPPED'
                    WHEN strpos(data, '"status":"SUCCEEDED"') = 0 THEN 'FAILED' END
          FROM (SELECT substring(left(split_part(data, '"started":', 2), 18) FROM '^[0-9]+')::bigint AS began,
                       substring(left(split_part(data, '"scheduled_at":', 2), 18) FROM '^[0-9]+')::bigint AS due
                OFFSET 0) AS line)
 WHERE is_run = 1;

-- name: history_classes
-- One look-up a class, however long the history is.
WITH RECURSIVE found (class) AS (
    SELECT min(class) FROM asched.history
    UNION ALL
    SELECT (SELECT min(class) FROM asched.history WHERE class > found.class) FROM found WHERE class IS NOT NULL
)
SELECT coalesce(json_agg(class)::text, '[]') FROM found WHERE class IS NOT NULL;

-- name: purge
-- While some other transaction has an old snapshot, deleted rows stay in the index. So each batch begins after the last.
WITH deleted AS (
    DELETE FROM asched.history
     WHERE id = ANY (ARRAY(
           SELECT id
             FROM asched.history
            WHERE class = :job_class AND (at, id) > (:at, :id) AND at <= :through
            ORDER BY at, id
            LIMIT :limit
              FOR UPDATE SKIP LOCKED))
    RETURNING at, id
)
SELECT count(*), max(ARRAY[at, id]) FROM deleted;

-- name: purge_job
WITH deleted AS (
    DELETE FROM asched.history
     WHERE id = ANY (ARRAY(
           SELECT id
             FROM asched.history
            WHERE (key, id) > (:key, :id) AND key <= :key AND at + 0 <= :through
            ORDER BY key, id
            LIMIT :limit
              FOR UPDATE SKIP LOCKED))
    RETURNING at, id
)
SELECT count(*), ARRAY[max(at), max(id)] FROM deleted;

-- name: add_chain_copies
INSERT INTO asched.chain_copy (run_id, chains, event) SELECT * FROM unnest($1::text[], $2::text[], $3::text[]);

-- name: chain_copy
SELECT chains, event FROM asched.chain_copy WHERE run_id = :run_id;

-- name: delete_chain_copy
DELETE FROM asched.chain_copy WHERE run_id = :run_id;

-- name: add_step_results
INSERT INTO asched.step_result (run_id, data) SELECT * FROM unnest($1::text[], $2::text[]);

-- name: step_results
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, data
          FROM asched.step_result
         WHERE run_id <= :run_id AND (run_id, id) > (:run_id, :after)
         ORDER BY run_id, id
         LIMIT :limit) AS found;

-- name: count_step_results
SELECT count(*) FROM asched.step_result WHERE run_id = :run_id AND id <= :through;

-- name: delete_step_results
DELETE FROM asched.step_result WHERE run_id = :run_id;

-- name: listeners
SELECT string_agg(json_build_array(listens_for, key)::text, ',')
  FROM asched.job
 WHERE listens_for = ANY (ARRAY(SELECT json_array_elements_text(:events::text::json)));

-- name: add_events
INSERT INTO asched.event (job, at, data) SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[]);

-- name: waiting_events
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, data
          FROM asched.event
         WHERE job <= :job AND (job, id) > (:job, :after)
         ORDER BY job, id
         LIMIT :limit) AS found;

-- name: delete_events
DELETE FROM asched.event WHERE job = :job AND id <= :through;

-- name: old_events
SELECT id, job FROM asched.event WHERE at <= :through ORDER BY at LIMIT :limit FOR UPDATE SKIP LOCKED;

-- name: delete_events_by_id
DELETE FROM asched.event WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);

-- name: add_to_outbox
INSERT INTO asched.outbox (data) SELECT * FROM unnest($1::text[]);

-- name: outbox
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, data FROM asched.outbox WHERE id > :after ORDER BY id LIMIT :limit {lock}) AS found;

-- name: delete_from_outbox
DELETE FROM asched.outbox WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);

-- name: task_defaults
SELECT string_agg(data, ',')
  FROM asched.task_default
 WHERE key = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)));

-- name: delete_task_defaults
DELETE FROM asched.task_default WHERE key = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)));

-- name: add_task_defaults
INSERT INTO asched.task_default (key, data) SELECT * FROM unnest($1::text[], $2::text[]);

-- name: task_names
SELECT coalesce(json_object_agg(key, name)::text, '{}') FROM asched.task;

-- name: add_task_names
INSERT INTO asched.task (key, name) SELECT key, value FROM json_each_text(:names::text::json) ON CONFLICT DO NOTHING;

-- name: versions
SELECT (SELECT value FROM asched.meta, asched.node WHERE name = 'node changes' AND id = :node),
       EXISTS (SELECT FROM asched.definition WHERE changed_at IS NOT NULL),
       (SELECT min(id) FROM asched.outbox) IS NOT NULL,
       (SELECT max(id) FROM asched.tally) IS NOT NULL,
       (SELECT max(id) FROM asched.wakeup) IS NOT NULL,
       (SELECT max(at) FROM asched.turn) IS NOT NULL,
       (SELECT since FROM asched.pause WHERE id = 1),
       (SELECT until FROM asched.pause WHERE id = 1);

-- name: count_node_change
UPDATE asched.meta SET value = value + 1 WHERE name = 'node changes';

-- name: nodes
SELECT string_agg({node}, ',') FROM asched.node;

-- name: put_node
INSERT INTO asched.node (id, data) VALUES (:node, :data) ON CONFLICT (id) DO UPDATE SET data = excluded.data;

-- name: delete_node
DELETE FROM asched.node WHERE id = :node;

-- name: add_lease
INSERT INTO asched.lease
       (node, name, length, heartbeats, renewed_at, process_lock, draining, blocked_since,
        silent_for, silent_since)
VALUES (:node, :name, :length, :heartbeats, :renewed_at, :process_lock, :draining, :blocked_since, :silent_for,
        :silent_since)
    ON CONFLICT DO NOTHING;

-- name: delete_lease
DELETE FROM asched.lease WHERE node = :node;

-- name: leases
SELECT node, name, length, heartbeats, renewed_at, process_lock, draining, blocked_since, silent_for, silent_since,
       coalesce((SELECT true FROM asched.job WHERE holder = 'node' AND node = lease.node LIMIT 1), false)
  FROM asched.lease
 ORDER BY node;

-- name: copying
SELECT (SELECT value FROM asched.meta WHERE name = 'copying');

-- name: set_copying
INSERT INTO asched.meta (name, value) VALUES ('copying', :number)
    ON CONFLICT (name) DO UPDATE SET value = excluded.value;

-- name: end_copying
DELETE FROM asched.meta WHERE name = 'copying';

-- name: clear
DELETE FROM asched.{table};

-- name: sequences_behind
-- Each with the highest id in use. The newest history tells of jobs that are gone, whose names must not come again.
SELECT name, used
  FROM (VALUES ('asched.serial',
                (SELECT last_value - (NOT is_called)::int FROM asched.serial),
                greatest((SELECT max(id) FROM asched.job),
                         (SELECT max(id) FROM asched.node),
                         (SELECT max(id) FROM asched.wakeup),
                         (SELECT max(id) FROM asched.batch),
                         (SELECT max(id) FROM asched.tally),
                         (SELECT max(substring(left(data, 3000) FROM ',"job":([0-9]{1,18}),')::bigint)
                            FROM (SELECT data FROM asched.history ORDER BY id DESC LIMIT 100) AS newest))),
               ('asched.history_id_seq',
                (SELECT last_value - (NOT is_called)::int FROM asched.history_id_seq),
                (SELECT max(id) FROM asched.history)),
               ('asched.step_result_id_seq',
                (SELECT last_value - (NOT is_called)::int FROM asched.step_result_id_seq),
                (SELECT max(id) FROM asched.step_result)),
               ('asched.outbox_id_seq',
                (SELECT last_value - (NOT is_called)::int FROM asched.outbox_id_seq),
                (SELECT max(id) FROM asched.outbox)),
               ('asched.event_id_seq',
                (SELECT last_value - (NOT is_called)::int FROM asched.event_id_seq),
                (SELECT max(id) FROM asched.event))) AS sequence (name, given, used)
 WHERE given < used;

-- name: end_stalled_writers
-- The server's own timeout covers only a backend that is idle. One whose client has stopped between two messages of a
-- statement, or has stopped reading, counts as active.
SELECT pg_terminate_backend(pid)
  FROM pg_stat_activity
 WHERE datname = current_database()
   AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
   AND state_change < clock_timestamp() - $1::int * interval '1 second'
   AND pid IN (SELECT pid
                 FROM pg_locks
                WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32) + objid::bigint = $2::bigint);
