-- For limits, pauses and batches. An item of :queues is a gate, a lane, that lane's id and a rank.
-- With ANY in place of =, a column stays in the order, which only the index that begins with it can then give.

-- name: add_wakeups
INSERT INTO asched.wakeup (gate, lane, rank, due)
SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[]);

-- name: take_wakeups
WITH taken AS (
    DELETE FROM asched.wakeup
     WHERE id = ANY (ARRAY(
           SELECT id
             FROM asched.wakeup
            WHERE pg_try_advisory_xact_lock(:locks::int, hashtext(gate) & 1023)
            ORDER BY id
            LIMIT :limit))
    RETURNING *
)
SELECT string_agg(json_build_array(gate, lane::json, rank, due)::text, ',' ORDER BY id) FROM taken;

-- name: wake_class
INSERT INTO asched.wakeup (gate, lane, rank)
SELECT gate, lane, rank FROM asched.turn WHERE gate >= :first AND gate < :end;

-- name: wake_turns_set_after
INSERT INTO asched.wakeup (gate, lane, rank)
SELECT gate, lane, rank FROM asched.turn WHERE at > :instant AND set_at > :instant;

-- name: turns_of
SELECT string_agg(json_build_array(gate, lane::json, rank, at, set_at)::text, ',')
  FROM asched.turn
 WHERE gate = ANY (ARRAY(SELECT json_array_elements_text(:gates::text::json)));

-- name: first_turns
SELECT string_agg(json_build_array(rank, at, lane)::text, ',')
  FROM (SELECT rank, at, lane FROM asched.turn WHERE at <= :now ORDER BY at LIMIT :limit) AS found;

-- name: first_turn_of_each_lane
-- One look-up for each lane and rank, however many keys wait there.
WITH RECURSIVE head AS (
    (SELECT lane_id, rank, at, lane FROM asched.turn WHERE at IS NOT NULL ORDER BY lane_id, rank, at LIMIT 1)
    UNION ALL
    SELECT next.*
      FROM head,
   LATERAL (SELECT lane_id, rank, at, lane
              FROM asched.turn
             WHERE at IS NOT NULL AND (lane_id, rank) >= (head.lane_id, head.rank + 1)
             ORDER BY lane_id, rank, at
             LIMIT 1) AS next
)
SELECT string_agg(json_build_array(rank, at, lane)::text, ',') FROM head WHERE at <= :now;

-- name: turns_in_lanes
SELECT string_agg(json_build_array(number, json_build_array(gate, lane::json, rank, at, set_at))::text, ',')
  FROM jsonb_array_elements(:lanes::text::jsonb) AS wanted,
LATERAL (SELECT *
           FROM (SELECT *
                   FROM asched.turn
                  WHERE lane_id = ANY (ARRAY[(wanted ->> 0)::bigint]) AND rank = (wanted ->> 1)::bigint AND at <= :now
                  ORDER BY lane_id, at, number
                 OFFSET 0) AS in_order
          WHERE :locks::int IS NULL OR pg_try_advisory_xact_lock(:locks::int, hashtext(gate) & 1023)
          LIMIT :limit) AS turn;

-- name: next_turn
SELECT min(at) FROM asched.turn WHERE at > :now;

-- name: put_turns
INSERT INTO asched.turn (gate, lane, lane_id, rank, at, set_at)
SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[])
    ON CONFLICT (gate, lane_id, rank) DO UPDATE SET at = excluded.at, set_at = excluded.set_at, number = excluded.number;

-- name: delete_turns
DELETE FROM asched.turn
 WHERE ctid = ANY (ARRAY(
       SELECT (SELECT ctid
                 FROM asched.turn
                WHERE gate = queue ->> 0 AND lane_id = (queue ->> 2)::bigint AND rank = (queue ->> 3)::bigint)
         FROM jsonb_array_elements(:queues::text::jsonb) AS queue));

-- name: due_in_turns
SELECT string_agg(taken.data, ',')
  FROM jsonb_array_elements(:queues::text::jsonb) AS queue,
LATERAL (SELECT {job} AS data
           FROM asched.job
          WHERE gate = ANY (ARRAY[queue ->> 0])
            AND lane_id = (queue ->> 2)::bigint AND rank = (queue ->> 3)::bigint AND due <= :now
          ORDER BY gate, due, id
          LIMIT :limit
         {lock}) AS taken;

-- name: first_dues
SELECT string_agg(json_build_array(place, (
           SELECT due
             FROM asched.job
            WHERE gate = ANY (ARRAY[queue ->> 0])
              AND lane_id = (queue ->> 2)::bigint AND rank = (queue ->> 3)::bigint AND due IS NOT NULL
            ORDER BY gate, due
            LIMIT 1))::text, ',')
  FROM jsonb_array_elements(:queues::text::jsonb) WITH ORDINALITY AS wanted (queue, place);

-- name: claims_by_gate
SELECT coalesce(json_object_agg(gate, claims)::text, '{}')
  FROM (SELECT gate, count(*) AS claims FROM asched.job WHERE holder = 'node' AND gate IS NOT NULL GROUP BY gate) AS found;

-- name: clock
SELECT (date_part('epoch', clock_timestamp()) * 1e6)::bigint;

-- name: recent_starts
SELECT string_agg(json_build_array(
           (SELECT json_build_array(gate, at, count, total, expires)
              FROM asched.start
             WHERE gate = wanted ->> 0 AND at > (wanted ->> 1)::bigint
             ORDER BY at, total
             LIMIT 1),
           (SELECT json_build_array(gate, at, count, total, expires)
              FROM asched.start
             WHERE gate = wanted ->> 0
             ORDER BY at DESC, total DESC
             LIMIT 1))::text, ',')
  FROM jsonb_array_elements(:gates::text::jsonb) AS wanted;

-- name: add_starts
INSERT INTO asched.start (gate, at, count, total, expires)
SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[]);

-- name: scan_starts
SELECT string_agg(json_build_array(gate, at, count, total, expires)::text, ',')
  FROM (SELECT *
          FROM asched.start
         WHERE (gate, at, total) > (:gate, :at, :total)
         ORDER BY gate, at, total
         LIMIT :limit) AS found;

-- name: purge_starts
DELETE FROM asched.start
 WHERE ctid = ANY (
       ARRAY(SELECT ctid FROM asched.start WHERE expires <= :now ORDER BY expires LIMIT :limit FOR UPDATE SKIP LOCKED)
       || ARRAY(SELECT ctid
                  FROM asched.start
                 WHERE expires > :made_after AND at > :made_after
                 LIMIT :limit
                   FOR UPDATE SKIP LOCKED));

-- name: expiry_of_starts
SELECT min(expires), max(expires) FROM asched.start;

-- name: waiting_by_lane
SELECT string_agg(json_build_array(lane, jobs, since)::text, ',')
  FROM (SELECT lane, count(*) AS jobs, min(due) AS since FROM asched.job WHERE due <= :now GROUP BY lane) AS found;

-- name: waiting_by_gate
SELECT string_agg(json_build_array(gate, jobs, since)::text, ',')
  FROM (SELECT gate, count(*) AS jobs, min(due) AS since
          FROM asched.job
         WHERE gate >= :first AND gate < :end AND due <= :now
         GROUP BY gate
         ORDER BY jobs DESC, gate
         LIMIT :limit) AS found;

-- name: pause
SELECT since, until FROM asched.pause WHERE id = 1;

-- name: put_pause
INSERT INTO asched.pause (id, since, until) VALUES (1, :since, :until)
    ON CONFLICT (id) DO UPDATE SET since = excluded.since, until = excluded.until;

-- name: batches
SELECT string_agg(data, ',')
  FROM (SELECT data
          FROM asched.batch
         WHERE key = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)))
        {lock}) AS found;

-- name: list_batches
SELECT string_agg(data, ',')
  FROM (SELECT data FROM asched.batch WHERE id < :before ORDER BY id DESC LIMIT :limit) AS found;

-- name: put_batches
INSERT INTO asched.batch (id, key, ended, data)
SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::text[])
    ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, data = excluded.data;

-- name: purge_batches
DELETE FROM asched.batch
 WHERE id = ANY (ARRAY(
       SELECT id
         FROM asched.batch AS old
        WHERE ended <= :through
          AND (SELECT batch FROM asched.history WHERE batch >= old.key ORDER BY batch LIMIT 1) IS DISTINCT FROM old.key
        LIMIT :limit
          FOR UPDATE SKIP LOCKED));

-- name: add_tallies
INSERT INTO asched.tally (batch, succeeded, failed) SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[]);

-- name: tallied_batches
SELECT coalesce(json_agg(DISTINCT batch)::text, '[]') FROM asched.tally WHERE id > 0;

-- name: tallies
SELECT string_agg(json_build_array(id, json_build_array(batch, succeeded, failed))::text, ',')
  FROM asched.tally
 WHERE id > 0 AND batch = ANY (ARRAY(SELECT json_array_elements_text(:keys::text::json)));

-- name: delete_tallies
DELETE FROM asched.tally WHERE id = ANY (translate(:ids, '[]', '{}')::bigint[]);
