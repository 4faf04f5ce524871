-- Many rows go in and come out in one step: as a JSON text, or as `VALUES :rows`, which is expanded
-- to placeholders. Python gives up the interpreter lock at each step, and beside a busy event loop
-- it takes 5 ms to get it back.

-- name: has_schema
SELECT count(*) FROM sqlite_master WHERE name = 'asched_meta';

-- name: meta
SELECT value FROM asched_meta WHERE name = :name;

-- name: take_serials
UPDATE asched_meta SET value = value + :count WHERE name = 'serial';

-- name: last_serial
SELECT value FROM asched_meta WHERE name = 'serial';

-- name: skip_serials
UPDATE asched_meta SET value = max(value, :last) WHERE name = 'serial';

-- name: scan_history
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data FROM asched_history AS history WHERE id > :after ORDER BY id LIMIT :limit);

-- name: scan_jobs
SELECT group_concat(data)
  FROM (SELECT {job} AS data FROM asched_job AS job WHERE id > :after ORDER BY id LIMIT :limit);

-- name: scan_parts
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, data FROM asched_part WHERE id > :after ORDER BY id LIMIT :limit);

-- name: jobs
SELECT group_concat({job})
  FROM json_each(:keys) AS wanted
 CROSS JOIN asched_job AS job ON job.key = wanted.value;

-- name: jobs_by_id
SELECT group_concat({job})
  FROM json_each(:ids) AS wanted
 CROSS JOIN asched_job AS job ON job.id = wanted.value;

-- name: list_jobs
SELECT group_concat(data)
  FROM (SELECT {job} AS data
          FROM asched_job AS job
         WHERE id < :before AND state = coalesce(:state, state) AND instr(key, :search)
         ORDER BY id DESC
         LIMIT :limit);

-- name: newest_small_jobs
SELECT group_concat({job})
  FROM (SELECT id FROM asched_job WHERE id > 0 ORDER BY id DESC LIMIT :limit) AS newest
 CROSS JOIN asched_job AS job ON job.id = newest.id
 WHERE length(job.data) < 8000;

-- name: keys
SELECT json_group_array(key)
  FROM (SELECT key FROM asched_definition
         UNION ALL
        SELECT key FROM (SELECT key FROM asched_job WHERE id > 0 AND state IS NOT NULL ORDER BY id DESC LIMIT :limit));

-- name: count_jobs
SELECT json_group_object(state, jobs)
  FROM (SELECT state, count(*) AS jobs FROM asched_job WHERE state IS NOT NULL GROUP BY state);

-- name: claimed
SELECT group_concat(data)
  FROM (SELECT {job} AS data
          FROM asched_job AS job INDEXED BY asched_job_claimed
         WHERE node IS NOT NULL AND id < :before
         ORDER BY id DESC
         LIMIT :limit);

-- name: due_heads
SELECT group_concat(json_array(priority, due, job, lane))
  FROM (SELECT priority, due, job, lane
          FROM asched_head
         WHERE priority IN (0, 1, 2, 3, 4, 5) AND due <= :now
         ORDER BY priority, due, job
         LIMIT :limit OFFSET :skip);

-- name: due_in_lane
SELECT group_concat(json_array(priority, due, id))
  FROM (SELECT priority, due, id
          FROM asched_job
         WHERE lane = :lane AND priority = :priority AND due <= :now
         ORDER BY due, id
         LIMIT :limit);

-- name: next_due
SELECT min((SELECT min(due) FROM asched_head WHERE priority = level.column1 AND due > :now))
  FROM (VALUES (0), (1), (2), (3), (4), (5)) AS level;

-- name: claimed_by
SELECT group_concat({job}) FROM asched_job AS job WHERE node = :node;

-- name: claims_by_lane
SELECT json_group_object(lane, claims)
  FROM (SELECT lane, count(*) AS claims FROM asched_job INDEXED BY asched_job_claimed WHERE node > 0 GROUP BY lane);

-- name: marked_after
SELECT group_concat(data)
  FROM (SELECT {job} AS data FROM asched_job AS job WHERE clock_mark > :instant LIMIT :limit);

-- name: add_jobs
INSERT INTO asched_job (id, key, state, lane, priority, due, node, clock_mark, data)
VALUES :rows;

-- name: put_jobs
INSERT INTO asched_job (id, key, state, lane, priority, due, node, clock_mark, data)
VALUES :rows
    ON CONFLICT (id) DO UPDATE
   SET state = excluded.state, lane = excluded.lane, priority = excluded.priority, due = excluded.due,
       node = excluded.node, clock_mark = excluded.clock_mark, data = excluded.data;

-- name: delete_jobs
DELETE FROM asched_job WHERE id IN (SELECT value FROM json_each(:ids));

-- name: delete_heads
DELETE FROM asched_head
 WHERE (lane, priority) IN
       (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(:queues));

-- name: insert_heads
INSERT INTO asched_head (lane, priority, due, job)
SELECT job.lane, job.priority, job.due, job.id
  FROM json_each(:queues) AS queue
 CROSS JOIN asched_job AS job
    ON job.id = (SELECT id
                   FROM asched_job
                  WHERE lane = json_extract(queue.value, '$[0]')
                    AND priority = json_extract(queue.value, '$[1]')
                    AND due IS NOT NULL
                  ORDER BY due, id
                  LIMIT 1);

-- name: definitions
SELECT group_concat({definition})
  FROM json_each(:keys) AS wanted
 CROSS JOIN asched_definition AS definition ON definition.key = wanted.value;

-- name: list_definitions
SELECT group_concat({definition}) FROM asched_definition AS definition WHERE :kind IS NULL OR kind = :kind;

-- name: add_definitions
INSERT INTO asched_definition (id, key, kind, data)
VALUES :rows;

-- name: put_definitions
INSERT OR REPLACE INTO asched_definition (id, key, kind, data)
VALUES :rows;

-- name: delete_definitions
DELETE FROM asched_definition WHERE id IN (SELECT value FROM json_each(:ids));

-- name: users_of
SELECT group_concat(json_array(used, user))
  FROM json_each(:keys) AS wanted
 CROSS JOIN asched_use ON used = wanted.value;

-- name: add_uses
INSERT OR IGNORE INTO asched_use (used, user)
-- A row that could not be read may have left its pairs behind.
VALUES :rows;

-- name: delete_uses
DELETE FROM asched_use
 WHERE (used, user) IN
       (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(:pairs));

-- name: append_history
INSERT INTO asched_history (at, key, is_run, class, data)
VALUES :rows;

-- name: history
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data
          FROM asched_history AS history
         WHERE id < :before AND is_run >= :runs_only
         ORDER BY id DESC
         LIMIT :limit);

-- name: history_of_job
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, {history} AS data
          FROM asched_history AS history
         WHERE key = :key AND id < :before AND is_run >= :runs_only
         ORDER BY id DESC
         LIMIT :limit);

-- name: purge
DELETE FROM asched_history
 WHERE id IN (SELECT id FROM asched_history WHERE class = :job_class AND at <= :through LIMIT :limit);

-- name: purge_job
DELETE FROM asched_history
 WHERE id IN (SELECT id FROM asched_history WHERE key = :key AND at <= :through LIMIT :limit);

-- name: history_classes
-- One look-up a class, however long the history is.
WITH RECURSIVE found (class) AS (
    SELECT min(class) FROM asched_history
    UNION ALL
    SELECT (SELECT min(class) FROM asched_history WHERE class > found.class) FROM found WHERE class IS NOT NULL
)
SELECT json_group_array(class) FROM found WHERE class IS NOT NULL;

-- name: add_parts
INSERT INTO asched_part (owner, at, data)
VALUES :rows;

-- name: parts
SELECT group_concat('[' || id || ',' || data || ']')
  FROM (SELECT id, data FROM asched_part WHERE owner = :owner AND id > :after ORDER BY id LIMIT :limit);

-- name: delete_parts
DELETE FROM asched_part WHERE owner = :owner AND id <= :through;

-- name: count_parts
SELECT count(*) FROM asched_part WHERE owner = :owner AND id <= :through;

-- name: old_parts
SELECT id, owner FROM asched_part WHERE at <= :through LIMIT :limit;

-- name: delete_parts_by_id
DELETE FROM asched_part WHERE id IN (SELECT value FROM json_each(:ids));

-- name: task_names
SELECT json_group_object(key, name) FROM asched_task;

-- name: add_task_names
INSERT OR IGNORE INTO asched_task (key, name) SELECT key, value FROM json_each(:names);

-- name: nodes
SELECT group_concat({node}) FROM asched_node AS node;

-- name: nodes_version
SELECT (SELECT coalesce((SELECT value FROM asched_meta WHERE name = 'node changes'), 0)
          FROM asched_lease
         WHERE node = :node);

-- name: count_node_change
INSERT INTO asched_meta (name, value) VALUES ('node changes', 1) ON CONFLICT (name) DO UPDATE SET value = value + 1;

-- name: put_node
INSERT OR REPLACE INTO asched_node (id, data) VALUES (:node, :data);

-- name: add_lease
INSERT OR IGNORE INTO asched_lease (node, name, length, beats, renewed_at)
VALUES (:node, :name, :length, :beats, :renewed_at);

-- name: delete_node
DELETE FROM asched_node WHERE id = :node;

-- name: delete_lease
DELETE FROM asched_lease WHERE node = :node;

-- name: leases
-- A lease's marks are in asched_meta, under names such as 'lease 7 presence'.
SELECT node, name, length, beats, renewed_at, EXISTS (SELECT 1 FROM asched_job WHERE node = lease.node),
       (SELECT json_group_object(substr(mark.name, length('lease ' || lease.node) + 2), mark.value)
          FROM asched_meta AS mark
         WHERE mark.name LIKE 'lease ' || lease.node || ' %')
  FROM asched_lease AS lease
 ORDER BY node;

-- name: renew
UPDATE asched_lease SET beats = beats + 1, renewed_at = :at WHERE node = :node;

-- name: mark_lease
INSERT OR REPLACE INTO asched_meta (name, value)
SELECT 'lease ' || node || ' ' || :name, :value FROM asched_lease WHERE node = :node;

-- name: delete_marks
DELETE FROM asched_meta WHERE name LIKE 'lease ' || :node || ' %';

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
