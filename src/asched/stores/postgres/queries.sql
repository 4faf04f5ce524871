-- Lists go in and come out as JSON texts, and rows to insert as one array a column. A FOR UPDATE in
-- braces holds only in a write, and a FOR SHARE in braces only on a caller's connection.

-- name: meta
SELECT name, value FROM asched.meta;

-- name: take_serials
SELECT nextval('asched.serial') FROM generate_series(1, :count::bigint);

-- name: last_serial
SELECT last_value - (NOT is_called)::int FROM asched.serial;

-- name: skip_serials
SELECT setval('asched.serial', :last::bigint) FROM asched.serial WHERE :last::bigint >= last_value;

-- name: scan_jobs
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data FROM asched.job WHERE id > :after ORDER BY id LIMIT :limit) AS found;

-- name: scan_parts
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, data FROM asched.part WHERE id > :after ORDER BY id LIMIT :limit) AS found;

-- name: scan_history
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data FROM asched.history WHERE id > :after ORDER BY id LIMIT :limit) AS found;

-- name: jobs
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data
          FROM asched.job
         WHERE asched.short(key) = ANY (ARRAY(
               SELECT asched.short(value) FROM json_array_elements_text(:keys::text::json)))
        {FOR UPDATE}) AS found;

-- name: kept_locked
SELECT coalesce(json_agg(key)::text, '[]')
  FROM asched.job AS wanted
 WHERE asched.short(key) = ANY (ARRAY(SELECT asched.short(unnest) FROM unnest(:keys::text[])))
   AND (SELECT id FROM asched.job WHERE id = wanted.id {FOR UPDATE SKIP LOCKED}) IS NULL;

-- name: list_jobs
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data
          FROM asched.job
         WHERE id < :before AND state = coalesce(:state::text, state) AND strpos(key, :search) > 0
         ORDER BY id DESC
         LIMIT :limit) AS found;

-- name: newest_small_jobs
SELECT string_agg({job}, ',')
  FROM (SELECT * FROM asched.job ORDER BY id DESC LIMIT :limit) AS job
 WHERE octet_length(data) < 8000;

-- name: keys
SELECT coalesce(json_agg(key)::text, '[]')
  FROM (SELECT key FROM asched.definition
         UNION ALL
       (SELECT key FROM asched.job WHERE state IS NOT NULL ORDER BY id DESC LIMIT :limit)) AS found;

-- name: count_jobs
SELECT coalesce(json_object_agg(state, jobs)::text, '{}')
  FROM (SELECT state, count(*) AS jobs FROM asched.job WHERE state IS NOT NULL GROUP BY state) AS found;

-- name: claimed
WITH claimed AS MATERIALIZED (SELECT id, {job} AS data FROM asched.job WHERE node IS NOT NULL)
SELECT string_agg(data, ',')
  FROM (SELECT data FROM claimed WHERE id < :before ORDER BY id DESC LIMIT :limit) AS found;

-- name: first_in_line
SELECT string_agg(json_build_array(priority, due, id, lane)::text, ',')
  FROM (SELECT job.*
          FROM generate_series(0, :lowest::int) AS level,
       LATERAL (SELECT priority, due, id, lane
                  FROM asched.job
                 WHERE priority = level AND due <= :now
                 ORDER BY due, id
                 LIMIT :limit) AS job
         LIMIT :limit) AS found;

-- name: due_heads
-- One look-up for each lane and priority, however many jobs wait there.
WITH RECURSIVE head AS (
    (SELECT lane_id, priority, due, id, lane
       FROM asched.job
      WHERE due IS NOT NULL
      ORDER BY lane_id, priority, due, id
      LIMIT 1)
    UNION ALL
    SELECT next.*
      FROM head,
   LATERAL (SELECT lane_id, priority, due, id, lane
              FROM asched.job
             WHERE due IS NOT NULL AND (lane_id, priority) >= (head.lane_id, head.priority + 1)
             ORDER BY lane_id, priority, due, id
             LIMIT 1) AS next
)
SELECT string_agg(json_build_array(priority, due, id, lane)::text, ',')
  FROM head
 WHERE due <= :now AND priority <= :lowest;

-- name: first_in_lanes
SELECT string_agg(json_build_array(job.priority, job.due, job.id, job.lane)::text, ',')
  FROM unnest(:lanes::text[], :priorities::bigint[], :counts::bigint[]) AS wanted (lane, priority, count),
LATERAL (SELECT priority, due, id, lane
           FROM asched.job
          WHERE lane_id = ANY (ARRAY[hashtextextended(wanted.lane, 0)])
            AND priority = wanted.priority AND due <= :now
          ORDER BY lane_id, due, id
          LIMIT wanted.count) AS job;

-- name: take_from_lanes
-- With ANY in place of =, lane_id stays in the order, which only job_in_lane can then give.
SELECT string_agg(taken.data, ',')
  FROM unnest(:lanes::text[], :priorities::bigint[], :counts::bigint[]) AS wanted (lane, priority, count),
LATERAL (SELECT {job} AS data
           FROM asched.job
          WHERE lane_id = ANY (ARRAY[hashtextextended(wanted.lane, 0)])
            AND priority = wanted.priority AND due <= :now
          ORDER BY lane_id, due, id
          LIMIT wanted.count
         {FOR UPDATE SKIP LOCKED}) AS taken;

-- name: next_due
SELECT min((SELECT min(due) FROM asched.job WHERE priority = level AND due > :now)) FROM generate_series(0, 5) AS level;

-- name: claimed_by
SELECT string_agg({job}, ',') FROM asched.job WHERE node = :node;

-- name: lock_claims
SELECT string_agg(data, ',') FROM (SELECT {job} AS data FROM asched.job WHERE node = :node {FOR UPDATE}) AS found;

-- name: claims_by_lane
SELECT coalesce(json_object_agg(lane, claims)::text, '{}')
  FROM (SELECT lane, count(*) AS claims FROM asched.job WHERE node > 0 GROUP BY lane) AS found;

-- name: marked_after
SELECT string_agg(data, ',')
  FROM (SELECT {job} AS data
          FROM asched.job
         WHERE clock_mark > :instant
         ORDER BY clock_mark
         LIMIT :limit
        {FOR UPDATE}) AS found;

-- name: add_jobs
INSERT INTO asched.job (id, key, state, lane, priority, due, node, clock_mark, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::bigint[], $7::bigint[],
                     $8::bigint[], $9::text[]);

-- name: put_jobs
INSERT INTO asched.job (id, key, state, lane, priority, due, node, clock_mark, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::bigint[], $7::bigint[],
                     $8::bigint[], $9::text[])
    ON CONFLICT (id) DO UPDATE
   SET state = excluded.state, lane = excluded.lane, priority = excluded.priority, due = excluded.due,
       node = excluded.node, clock_mark = excluded.clock_mark, data = excluded.data;

-- name: delete_jobs
DELETE FROM asched.job WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);

-- name: definitions
SELECT string_agg(data, ',')
  FROM (SELECT {definition} AS data
          FROM asched.definition
         WHERE key = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)))
        {FOR SHARE}) AS found;

-- name: list_definitions
SELECT string_agg({definition}, ',') FROM asched.definition WHERE kind = coalesce(:kind::text, kind);

-- name: add_definitions
INSERT INTO asched.definition (id, key, kind, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]);

-- name: put_definitions
INSERT INTO asched.definition (id, key, kind, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[])
    ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, data = excluded.data;

-- name: delete_definitions
DELETE FROM asched.definition WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);

-- name: users_of
SELECT string_agg(json_build_array(used, used_by)::text, ',')
  FROM asched.use
 WHERE used = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)));

-- name: add_uses
-- A row that could not be read may have left its pairs behind.
INSERT INTO asched.use (used, used_by) SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING;

-- name: delete_uses
DELETE FROM asched.use
 WHERE ctid = ANY (ARRAY(
       SELECT (SELECT ctid FROM asched.use WHERE used = pair ->> 0 AND asched.short(used_by) = asched.short(pair ->> 1))
         FROM json_array_elements(:pairs::text::json) AS pair));

-- name: append_history
INSERT INTO asched.history (at, key, is_run, class, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::text[], $5::text[]);

-- name: history
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data
          FROM asched.history
         WHERE id < :before AND is_run >= :runs_only::boolean::int
         ORDER BY id DESC
         LIMIT :limit) AS found;

-- name: history_of_job
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, {history} AS data
          FROM asched.history
         WHERE key >= :key AND (key, id) < (:key, :before) AND is_run >= :runs_only::boolean::int
         ORDER BY key DESC, id DESC
         LIMIT :limit) AS found;

-- name: purge
DELETE FROM asched.history
 WHERE id = ANY (ARRAY(
       SELECT id FROM asched.history WHERE class = :job_class AND at <= :through ORDER BY at LIMIT :limit
          FOR UPDATE SKIP LOCKED));

-- name: purge_job
DELETE FROM asched.history
 WHERE id = ANY (ARRAY(
       SELECT id FROM asched.history WHERE key = :key AND at + 0 <= :through LIMIT :limit FOR UPDATE SKIP LOCKED));

-- name: history_classes
-- One look-up a class, however long the history is.
WITH RECURSIVE found (class) AS (
    SELECT min(class) FROM asched.history
    UNION ALL
    SELECT (SELECT min(class) FROM asched.history WHERE class > found.class) FROM found WHERE class IS NOT NULL
)
SELECT coalesce(json_agg(class)::text, '[]') FROM found WHERE class IS NOT NULL;

-- name: add_parts
INSERT INTO asched.part (owner, at, data) SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[]);

-- name: parts
SELECT string_agg('[' || id || ',' || data || ']', ',')
  FROM (SELECT id, data
          FROM asched.part
         WHERE owner <= :owner AND (owner, id) > (:owner, :after)
         ORDER BY owner, id
         LIMIT :limit) AS found;

-- name: delete_parts
DELETE FROM asched.part WHERE owner = :owner AND id <= :through;

-- name: count_parts
SELECT count(*) FROM asched.part WHERE owner = :owner AND id <= :through;

-- name: old_parts
SELECT id, owner FROM asched.part WHERE at <= :through ORDER BY at LIMIT :limit FOR UPDATE SKIP LOCKED;

-- name: delete_parts_by_id
DELETE FROM asched.part WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);

-- name: task_names
SELECT coalesce(json_object_agg(key, name)::text, '{}') FROM asched.task;

-- name: add_task_names
INSERT INTO asched.task (key, name) SELECT key, value FROM json_each_text(:names::text::json) ON CONFLICT DO NOTHING;

-- name: nodes
SELECT string_agg({node}, ',') FROM asched.node;

-- name: nodes_version
SELECT (SELECT coalesce((SELECT value FROM asched.meta WHERE name = 'node changes'), 0)
          FROM asched.node
         WHERE id = :node);

-- name: count_node_change
INSERT INTO asched.meta (name, value) VALUES ('node changes', 1)
    ON CONFLICT (name) DO UPDATE SET value = meta.value + 1;

-- name: put_node
INSERT INTO asched.node (id, data) VALUES (:node, :data) ON CONFLICT (id) DO UPDATE SET data = excluded.data;

-- name: add_lease
INSERT INTO asched.lease (node, name, length, beats, renewed_at)
VALUES (:node, :name, :length, :beats, :renewed_at)
    ON CONFLICT DO NOTHING;

-- name: delete_node
DELETE FROM asched.node WHERE id = :node;

-- name: delete_lease
DELETE FROM asched.lease WHERE node = :node;

-- name: leases
-- A lease's marks are in asched.meta, under names such as 'lease 7 presence'.
SELECT node, name, length, beats, renewed_at,
       coalesce((SELECT true FROM asched.job WHERE node = lease.node LIMIT 1), false),
       (SELECT json_object_agg(split_part(mark.name, ' ', 3), mark.value)::text
          FROM asched.meta AS mark
         WHERE mark.name LIKE 'lease ' || lease.node || ' %')
  FROM asched.lease
 ORDER BY node;

-- name: delete_marks
DELETE FROM asched.meta WHERE name LIKE 'lease ' || :node::bigint || ' %';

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
                         (SELECT max(id) FROM asched.definition),
                         (SELECT max(id) FROM asched.node),
                         (SELECT max(substring(left(data, 3000) FROM ',"job":([0-9]{1,18}),')::bigint)
                            FROM (SELECT data FROM asched.history ORDER BY id DESC LIMIT 100) AS newest))),
               ('asched.history_id_seq',
                (SELECT last_value - (NOT is_called)::int FROM asched.history_id_seq),
                (SELECT max(id) FROM asched.history)),
               ('asched.part_id_seq',
                (SELECT last_value - (NOT is_called)::int FROM asched.part_id_seq),
                (SELECT max(id) FROM asched.part))) AS sequence (name, given, used)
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
