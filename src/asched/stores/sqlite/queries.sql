-- Many rows go in and come out in one step: as a JSON text, or as `VALUES :rows`, which is expanded
-- to placeholders. Python gives up the interpreter lock at each step, and beside a busy event loop
-- it takes 5 ms to get it back.

-- name: has_schema
SELECT count(*) FROM sqlite_master WHERE name = 'asched_meta';

-- name: meta
SELECT value FROM asched_meta WHERE name = :name;

-- name: set_format
INSERT OR REPLACE INTO asched_meta (name, value) VALUES ('format', :format);

-- name: take_serials
UPDATE asched_meta SET value = value + :count WHERE name = 'serial';

-- name: last_serial
SELECT value FROM asched_meta WHERE name = 'serial';

-- name: skip_serials
UPDATE asched_meta SET value = max(value, :last) WHERE name = 'serial';

-- name: jobs
SELECT group_concat({job})
  FROM json_each(:keys) AS wanted
 CROSS JOIN asched_job AS job ON job.key = wanted.value;

-- name: jobs_by_id
SELECT group_concat({job})
  FROM json_each(:ids) AS wanted
 CROSS JOIN asched_job AS job ON job.id = wanted.value;

-- name: scan_jobs
SELECT group_concat(data)
  FROM (SELECT {job} AS data FROM asched_job AS job WHERE id > :after ORDER BY id LIMIT :limit);

-- name: list_jobs
SELECT group_concat(data)
  FROM (SELECT {job} AS data
          FROM asched_job AS job
         WHERE id < :before AND kind = 'job' AND instr(key, :search)
           AND (:state IS NULL OR :state =
                CASE WHEN due <= :as_of AND instr(shown, 'remote_from') THEN 'REMOTE' ELSE state END)
           AND (:error IS NULL OR instr(failure, :error) = 1)
           AND (:repeats IS NULL OR :repeats = (instr(shown, 'repeats') > 0))
           AND (:prefix = '' OR substr(key, 1, length(:prefix)) = :prefix)
           AND (:tasks IS NULL OR node IS NOT NULL
                OR coalesce(json_extract(lane, '$.task') IN (SELECT value FROM json_each(:tasks)), true))
           AND (:job_class IS NULL OR node IS NOT NULL OR json_extract(lane, '$.task') IS NULL
                OR json_extract(lane, '$.job_class') = :job_class)
         ORDER BY id DESC
         LIMIT :limit);

-- name: ids_with_prefix
SELECT group_concat(id)
  FROM (SELECT id FROM asched_job WHERE key >= :prefix AND key <= :last LIMIT :limit);

-- name: newest_small_jobs
SELECT group_concat({job})
  FROM (SELECT id FROM asched_job WHERE id > 0 ORDER BY id DESC LIMIT :limit) AS newest
 CROSS JOIN asched_job AS job ON job.id = newest.id
 WHERE length(job.runtime) + coalesce((SELECT length(data) FROM asched_job_definition WHERE job = job.id), 0) < 8000;

-- name: count_jobs
SELECT json_group_object(state, jobs)
  FROM (SELECT CASE WHEN due <= :as_of AND instr(shown, 'remote_from') THEN 'REMOTE' ELSE state END AS state,
               count(*) AS jobs
          FROM asched_job
         WHERE kind = 'job'
         GROUP BY 1);

-- name: due_heads
SELECT group_concat(json_array(rank, due, job, lane))
  FROM (SELECT rank, due, job, lane
          FROM asched_head
         WHERE rank IN (0, 1, 2, 3, 4, 5) AND due <= :now
         ORDER BY rank, due, job
         LIMIT :limit OFFSET :skip);

-- name: due_in_lane
SELECT group_concat(json_array(rank, due, id))
  FROM (SELECT rank, due, id
          FROM asched_job
         WHERE lane = :lane AND rank = :rank AND due <= :now
         ORDER BY due, id
         LIMIT :limit);

-- name: next_due
SELECT min((SELECT min(due) FROM asched_head WHERE rank = ranks.column1 AND due > :now))
  FROM (VALUES (0), (1), (2), (3), (4), (5)) AS ranks;

-- name: claimed
SELECT group_concat({job})
  FROM (SELECT id
          FROM asched_job INDEXED BY asched_job_claimed
         WHERE holder IS NOT NULL AND id < :before
         ORDER BY id DESC
         LIMIT :limit) AS newest
 CROSS JOIN asched_job AS job ON job.id = newest.id;

-- name: running_chains
SELECT group_concat({job}) FROM asched_job AS job WHERE holder = 'chain';

-- name: held_by
SELECT group_concat({job}) FROM asched_job AS job WHERE holder = 'node' AND node = :node;

-- name: runtimes_held_by
SELECT group_concat(coalesce(nullif(runtime, ''), '?')) FROM asched_job WHERE holder = 'node' AND node = :node;

-- name: claims_by_lane
SELECT json_group_object(lane, claims)
  FROM (SELECT lane, count(*) AS claims
          FROM asched_job INDEXED BY asched_job_claimed
         WHERE holder = 'node'
         GROUP BY lane);

-- name: marked_after
SELECT group_concat(data)
  FROM (SELECT {job} AS data FROM asched_job AS job WHERE clock_mark > :instant LIMIT :limit);

-- name: add_jobs
INSERT INTO asched_job (key, kind, id, state, lane, rank, due, holder, node, clock_mark, listens_for, gate, failure,
                        shown, runtime)
VALUES :rows;

-- name: put_jobs
INSERT INTO asched_job (key, kind, id, state, lane, rank, due, holder, node, clock_mark, listens_for, gate, failure,
                        shown, runtime)
VALUES :rows
    ON CONFLICT (id) DO UPDATE
   SET state = excluded.state, lane = excluded.lane, rank = excluded.rank, due = excluded.due,
       holder = excluded.holder, node = excluded.node, clock_mark = excluded.clock_mark,
       listens_for = excluded.listens_for, gate = excluded.gate, failure = excluded.failure, shown = excluded.shown,
       runtime = excluded.runtime;

-- name: put_job_definitions
INSERT OR REPLACE INTO asched_job_definition (job, data)
VALUES :rows;

-- name: delete_jobs
DELETE FROM asched_job WHERE id IN (SELECT value FROM json_each(:ids));

-- name: delete_job_definitions
DELETE FROM asched_job_definition WHERE job IN (SELECT value FROM json_each(:ids));

-- name: delete_heads
DELETE FROM asched_head
 WHERE (lane, rank) IN
       (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(:queues));

-- name: insert_heads
INSERT INTO asched_head (lane, rank, due, job)
SELECT job.lane, job.rank, job.due, job.id
  FROM json_each(:queues) AS queue
 CROSS JOIN asched_job AS job
    ON job.id = (SELECT id
                   FROM asched_job
                  WHERE lane = json_extract(queue.value, '$[0]')
                    AND rank = json_extract(queue.value, '$[1]')
                    AND due IS NOT NULL
                  ORDER BY due, id
                  LIMIT 1);

-- name: advance_heads
-- Mostly a job joins the back of its line, and then this writes no page.
INSERT INTO asched_head (lane, rank, due, job)
VALUES :rows
    ON CONFLICT (lane, rank) DO UPDATE
   SET due = excluded.due, job = excluded.job
 WHERE (excluded.due, excluded.job) < (due, job);

-- name: add_job_uses
INSERT OR IGNORE INTO asched_job_use (used, version, job)
VALUES :rows;

-- name: delete_job_uses
-- Given the JSON's values themselves, IN would use only the first column of the index.
DELETE FROM asched_job_use
 WHERE (used, version, job) IN
       (SELECT used, version, job
          FROM json_each(:uses)
         CROSS JOIN asched_job_use
            ON used = json_extract(value, '$[0]')
           AND version = json_extract(value, '$[1]')
           AND job = json_extract(value, '$[2]'));

-- name: delete_all_uses_of_job
-- It reads the whole table, but only a row that cannot be read needs it.
DELETE FROM asched_job_use WHERE job = :job;

-- name: jobs_using
SELECT group_concat(json_array(version, job))
  FROM (SELECT version, job
          FROM asched_job_use
         WHERE used = :key AND (version, job) > (:version, :job) AND version < :below
         ORDER BY version, job
         LIMIT :limit);

-- name: keys_used_by_jobs
SELECT json_group_array(value)
  FROM json_each(:keys) AS wanted
 WHERE EXISTS (SELECT 1 FROM asched_job_use WHERE used = wanted.value);

-- name: definitions
SELECT group_concat({definition})
  FROM json_each(:keys) AS wanted
 CROSS JOIN asched_definition AS definition ON definition.key = wanted.value;

-- name: list_definitions
SELECT group_concat({definition}) FROM asched_definition AS definition WHERE :kind IS NULL OR kind = :kind;

-- name: changed_definitions
SELECT group_concat({definition}) FROM asched_definition AS definition WHERE changed_at IS NOT NULL;

-- name: add_definitions
INSERT INTO asched_definition (id, key, kind, changed_at, data)
VALUES :rows;

-- name: put_definitions
INSERT OR REPLACE INTO asched_definition (id, key, kind, changed_at, data)
VALUES :rows;

-- name: delete_definitions
DELETE FROM asched_definition WHERE id IN (SELECT value FROM json_each(:ids));

-- name: add_definition_uses
INSERT INTO asched_definition_use (used, definition)
VALUES :rows;

-- name: delete_definition_uses
DELETE FROM asched_definition_use WHERE definition IN (SELECT value FROM json_each(:keys));

-- name: definitions_using
SELECT json_group_array(definition)
  FROM json_each(:keys) AS wanted
 CROSS JOIN asched_definition_use ON used = wanted.value;

-- name: taken_keys
SELECT json_group_array(value)
  FROM json_each(:keys) AS wanted
 WHERE EXISTS (SELECT 1 FROM asched_job AS job WHERE job.key = wanted.value)
    OR EXISTS (SELECT 1 FROM asched_definition AS definition WHERE definition.key = wanted.value);

-- name: keys
SELECT json_group_array(key)
  FROM (SELECT key FROM asched_definition
         UNION ALL
        SELECT key FROM (SELECT key FROM asched_job WHERE id > 0 AND kind = 'job' ORDER BY id DESC LIMIT :limit));

-- name: append_history
INSERT INTO asched_history (at, key, is_run, class, data, batch, started, late, setback)
VALUES :rows;

-- name: history
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data
          FROM asched_history AS history
         WHERE id < :before AND is_run >= :runs_only AND (:has IS NULL OR instr(data, :has))
         ORDER BY id DESC
         LIMIT :limit);

-- name: history_of_job
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data
          FROM asched_history AS history
         WHERE key = :key AND id < :before AND is_run >= :runs_only AND (:has IS NULL OR instr(data, :has))
         ORDER BY id DESC
         LIMIT :limit);

-- name: setbacks
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data
          FROM asched_history AS history INDEXED BY asched_history_setbacks
         WHERE setback = :status AND id < :before
         ORDER BY id DESC
         LIMIT :limit);

-- name: setbacks_of_job
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data
          FROM asched_history AS history INDEXED BY asched_history_setbacks_of_job
         WHERE key = :key AND setback = :status AND id < :before
         ORDER BY id DESC
         LIMIT :limit);

-- name: runs_of_batch
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data
          FROM asched_history AS history
         WHERE batch = :key AND id < :before AND is_run AND (:has IS NULL OR instr(data, :has))
         ORDER BY id DESC
         LIMIT :limit);

-- name: scan_history
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data FROM asched_history AS history WHERE id > :after ORDER BY id LIMIT :limit);

-- name: describe_old_attempts
-- For the lines that format 1 wrote. One that cannot be read shows as failed.
UPDATE asched_history
   SET (started, late, setback) =
       (SELECT coalesce(began, at), CASE WHEN attempt IS NULL AND began > due THEN began - due ELSE 0 END,
               nullif(coalesce(status, 'FAILED'), 'SUCCEEDED')
          FROM (SELECT json_extract(line, '$.details.started') AS began,
                       json_extract(line, '$.details.scheduled_at') AS due,
                       json_extract(line, '$.details.attempt') AS attempt,
                       json_extract(line, '$.status') AS status
                  FROM (SELECT CASE WHEN json_valid(data) THEN data END AS line)))
 WHERE is_run;

-- name: history_classes
-- One look-up a class, however long the history is.
WITH RECURSIVE found (class) AS (
    SELECT min(class) FROM asched_history
    UNION ALL
    SELECT (SELECT min(class) FROM asched_history WHERE class > found.class) FROM found WHERE class IS NOT NULL
)
SELECT json_group_array(class) FROM found WHERE class IS NOT NULL;

-- name: purge
DELETE FROM asched_history
 WHERE id IN (SELECT id FROM asched_history WHERE class = :job_class AND at <= :through LIMIT :limit);

-- name: purge_job
DELETE FROM asched_history
 WHERE id IN (SELECT id FROM asched_history WHERE key = :key AND at <= :through LIMIT :limit);

-- name: add_chain_copies
INSERT INTO asched_chain_copy (run_id, chains, event)
VALUES :rows;

-- name: chain_copy
SELECT chains, event FROM asched_chain_copy WHERE run_id = :run_id;

-- name: delete_chain_copy
DELETE FROM asched_chain_copy WHERE run_id = :run_id;

-- name: add_step_results
INSERT INTO asched_step_result (run_id, data)
VALUES :rows;

-- name: step_results
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, data FROM asched_step_result WHERE run_id = :run_id AND id > :after ORDER BY id LIMIT :limit);

-- name: count_step_results
SELECT count(*) FROM asched_step_result WHERE run_id = :run_id AND id <= :through;

-- name: delete_step_results
DELETE FROM asched_step_result WHERE run_id = :run_id;

-- name: listeners
SELECT group_concat(json_array(job.listens_for, job.key))
  FROM json_each(:events) AS wanted
 CROSS JOIN asched_job AS job ON job.listens_for = wanted.value;

-- name: add_events
INSERT INTO asched_event (job, at, data)
VALUES :rows;

-- name: waiting_events
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, data FROM asched_event WHERE job = :job AND id > :after ORDER BY id LIMIT :limit);

-- name: delete_events
DELETE FROM asched_event WHERE job = :job AND id <= :through;

-- name: old_events
SELECT id, job FROM asched_event WHERE at <= :through LIMIT :limit;

-- name: delete_events_by_id
DELETE FROM asched_event WHERE id IN (SELECT value FROM json_each(:ids));

-- name: add_to_outbox
INSERT INTO asched_outbox (data)
VALUES :rows;

-- name: outbox
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, data FROM asched_outbox WHERE id > :after ORDER BY id LIMIT :limit);

-- name: delete_from_outbox
DELETE FROM asched_outbox WHERE id IN (SELECT value FROM json_each(:ids));

-- name: task_defaults
SELECT group_concat(data)
  FROM json_each(:keys) AS wanted
 CROSS JOIN asched_task_default AS defaults ON defaults.key = wanted.value;

-- name: delete_task_defaults
DELETE FROM asched_task_default WHERE key IN (SELECT value FROM json_each(:keys));

-- name: add_task_defaults
INSERT INTO asched_task_default (key, data)
VALUES :rows;

-- name: task_names
SELECT json_group_object(key, name) FROM asched_task;

-- name: add_task_names
INSERT OR IGNORE INTO asched_task (key, name) SELECT key, value FROM json_each(:names);

-- name: versions
SELECT (SELECT value FROM asched_meta, asched_lease WHERE asched_meta.name = 'node changes' AND node = :node),
       EXISTS (SELECT 1 FROM asched_definition WHERE changed_at IS NOT NULL),
       EXISTS (SELECT 1 FROM asched_outbox),
       EXISTS (SELECT 1 FROM asched_tally),
       EXISTS (SELECT 1 FROM asched_wakeup),
       EXISTS (SELECT 1 FROM asched_turn WHERE at IS NOT NULL),
       (SELECT since FROM asched_pause WHERE id = 1),
       (SELECT until FROM asched_pause WHERE id = 1);

-- name: count_node_change
UPDATE asched_meta SET value = value + 1 WHERE name = 'node changes';

-- name: nodes
SELECT group_concat({node}) FROM asched_node AS node;

-- name: put_node
INSERT OR REPLACE INTO asched_node (id, data) VALUES (:node, :data);

-- name: delete_node
DELETE FROM asched_node WHERE id = :node;

-- name: add_lease
INSERT OR IGNORE INTO asched_lease
       (node, name, length, heartbeats, renewed_at, process_lock, draining, blocked_since,
        silent_for, silent_since)
VALUES (:node, :name, :length, :heartbeats, :renewed_at, :process_lock, :draining, :blocked_since, :silent_for,
        :silent_since);

-- name: delete_lease
DELETE FROM asched_lease WHERE node = :node;

-- name: leases
SELECT node, name, length, heartbeats, renewed_at, process_lock, draining, blocked_since, silent_for, silent_since,
       EXISTS (SELECT 1 FROM asched_job WHERE holder = 'node' AND node = lease.node)
  FROM asched_lease AS lease
 ORDER BY node;

-- name: heartbeat
UPDATE asched_lease SET heartbeats = heartbeats + 1, renewed_at = :at WHERE node = :node;

-- name: update_lease
UPDATE asched_lease SET {assignments} WHERE node = :node;

-- name: copying
SELECT (SELECT value FROM asched_meta WHERE name = 'copying');

-- name: set_copying
INSERT OR REPLACE INTO asched_meta (name, value) VALUES ('copying', :number);

-- name: end_copying
DELETE FROM asched_meta WHERE name = 'copying';

-- name: set_backup
INSERT OR REPLACE INTO asched_meta (name, value) VALUES ('backup', 1);

-- name: end_backup
DELETE FROM asched_meta WHERE name = 'backup';

-- name: clear
DELETE FROM asched_{table};
