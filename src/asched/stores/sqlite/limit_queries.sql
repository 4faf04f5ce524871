-- For limits, pauses and batches. An item of :queues is a gate, a lane, that lane's id and a rank.

-- name: add_wakeups
INSERT INTO asched_wakeup (gate, lane, rank, due)
VALUES :rows;

-- name: first_wakeups
SELECT group_concat(json_array(gate, json(lane), rank, due))
  FROM (SELECT * FROM asched_wakeup WHERE id > 0 ORDER BY id LIMIT :limit);

-- name: delete_first_wakeups
DELETE FROM asched_wakeup WHERE id IN (SELECT id FROM asched_wakeup WHERE id > 0 ORDER BY id LIMIT :limit);

-- name: wake_waiting_turns
INSERT INTO asched_wakeup (gate, lane, rank)
SELECT gate, lane, rank FROM json_each(:gates) AS freed CROSS JOIN asched_turn ON gate = freed.value WHERE at IS NULL;

-- name: wake_class
INSERT INTO asched_wakeup (gate, lane, rank)
SELECT gate, lane, rank FROM asched_turn WHERE gate >= :first AND gate < :end;

-- name: wake_turns_set_after
INSERT INTO asched_wakeup (gate, lane, rank)
SELECT gate, lane, rank FROM asched_turn WHERE at > :instant AND set_at > :instant;

-- name: turns_of
SELECT group_concat(json_array(gate, json(lane), rank, at, set_at))
  FROM json_each(:gates) AS wanted
 CROSS JOIN asched_turn ON gate = wanted.value;

-- name: first_turns
SELECT group_concat(json_array(rank, at, lane))
  FROM (SELECT rank, at, lane FROM asched_turn WHERE at <= :now ORDER BY at LIMIT :limit);

-- name: first_turn_of_each_lane
-- One or two look-ups for each lane and rank, however many keys wait there.
WITH RECURSIVE head (id) AS (
    SELECT (SELECT id FROM asched_turn WHERE at IS NOT NULL AND lane_id >= -9223372036854775808
             ORDER BY lane_id, rank, at LIMIT 1)
    UNION ALL
    SELECT coalesce((SELECT id FROM asched_turn WHERE at IS NOT NULL AND lane_id = last.lane_id AND rank > last.rank
                      ORDER BY rank, at LIMIT 1),
                    (SELECT id FROM asched_turn WHERE at IS NOT NULL AND lane_id > last.lane_id
                      ORDER BY lane_id, rank, at LIMIT 1))
      FROM head CROSS JOIN asched_turn AS last ON last.id = head.id
)
SELECT group_concat(json_array(rank, at, lane))
  FROM head CROSS JOIN asched_turn AS turn ON turn.id = head.id
 WHERE at <= :now;

-- name: turns_in_lanes
SELECT group_concat(json_array(turn.id, json_array(gate, json(lane), rank, at, set_at)))
  FROM json_each(:lanes) AS wanted
 CROSS JOIN asched_turn AS turn
    ON turn.id IN (SELECT id
                     FROM asched_turn
                    WHERE lane_id = json_extract(wanted.value, '$[0]')
                      AND rank = json_extract(wanted.value, '$[1]')
                      AND at <= :now
                    ORDER BY at, id
                    LIMIT :limit);

-- name: next_turn
SELECT min(at) FROM asched_turn WHERE at > :now;

-- name: put_turns
INSERT OR REPLACE INTO asched_turn (gate, lane, lane_id, rank, at, set_at)
VALUES :rows;

-- name: delete_turns
DELETE FROM asched_turn
 WHERE id IN (SELECT turn.id
                FROM json_each(:queues) AS queue
               CROSS JOIN asched_turn AS turn
                  ON gate = json_extract(queue.value, '$[0]')
                 AND lane_id = json_extract(queue.value, '$[2]')
                 AND rank = json_extract(queue.value, '$[3]'));

-- name: due_in_turns
SELECT group_concat({job})
  FROM json_each(:queues) AS queue
 CROSS JOIN asched_job AS job
    ON job.id IN (SELECT id
                    FROM asched_job INDEXED BY asched_job_of_key
                   WHERE gate = json_extract(queue.value, '$[0]')
                     AND lane = json_extract(queue.value, '$[1]')
                     AND rank = json_extract(queue.value, '$[3]')
                     AND due <= :now
                   ORDER BY due, id
                   LIMIT :limit);

-- name: first_dues
SELECT group_concat(json_array(queue.key, (
           SELECT min(due)
             FROM asched_job INDEXED BY asched_job_of_key
            WHERE gate = json_extract(queue.value, '$[0]')
              AND lane = json_extract(queue.value, '$[1]')
              AND rank = json_extract(queue.value, '$[3]')
              AND due IS NOT NULL)))
  FROM json_each(:queues) AS queue;

-- name: claims_by_gate
SELECT json_group_object(gate, claims)
  FROM (SELECT gate, count(*) AS claims
          FROM asched_job INDEXED BY asched_job_claimed
         WHERE holder = 'node' AND gate IS NOT NULL
         GROUP BY gate);

-- name: recent_starts
SELECT group_concat(json_array(
           json((SELECT json_array(gate, at, count, total, expires)
                   FROM asched_start
                  WHERE gate = json_extract(wanted.value, '$[0]') AND at > json_extract(wanted.value, '$[1]')
                  ORDER BY at, total
                  LIMIT 1)),
           json((SELECT json_array(gate, at, count, total, expires)
                   FROM asched_start
                  WHERE gate = json_extract(wanted.value, '$[0]')
                  ORDER BY at DESC, total DESC
                  LIMIT 1))))
  FROM json_each(:gates) AS wanted;

-- name: add_starts
INSERT INTO asched_start (gate, at, count, total, expires)
VALUES :rows;

-- name: scan_starts
SELECT group_concat(json_array(gate, at, count, total, expires))
  FROM (SELECT * FROM asched_start WHERE (gate, at, total) > (:gate, :at, :total) ORDER BY gate, at, total LIMIT :limit);

-- name: purge_starts
DELETE FROM asched_start
 WHERE (gate, at, total) IN (SELECT gate, at, total
                               FROM asched_start
                              WHERE expires <= :now OR (expires > :made_after AND at > :made_after)
                              LIMIT :limit);

-- name: expiry_of_starts
SELECT (SELECT min(expires) FROM asched_start), (SELECT max(expires) FROM asched_start);

-- name: waiting_by_lane
SELECT group_concat(json_array(lane, jobs, since))
  FROM (SELECT lane, count(*) AS jobs, min(due) AS since
          FROM asched_job INDEXED BY asched_job_waiting
         WHERE due <= :now
         GROUP BY lane);

-- name: waiting_by_gate
SELECT group_concat(json_array(gate, jobs, since))
  FROM (SELECT gate, count(*) AS jobs, min(due) AS since
          FROM asched_job
         WHERE gate >= :first AND gate < :end AND due <= :now
         GROUP BY gate
         ORDER BY jobs DESC, gate
         LIMIT :limit);

-- name: pause
SELECT since, until FROM asched_pause WHERE id = 1;

-- name: put_pause
INSERT OR REPLACE INTO asched_pause (id, since, until) VALUES (1, :since, :until);

-- name: batches
SELECT group_concat(data) FROM json_each(:keys) AS wanted CROSS JOIN asched_batch AS batch ON batch.key = wanted.value;

-- name: list_batches
SELECT group_concat(data) FROM (SELECT data FROM asched_batch WHERE id < :before ORDER BY id DESC LIMIT :limit);

-- name: put_batches
INSERT INTO asched_batch (id, key, ended, data)
VALUES :rows
    ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, data = excluded.data;

-- name: purge_batches
DELETE FROM asched_batch
 WHERE id IN (SELECT id
                FROM asched_batch AS old
               WHERE ended <= :through AND NOT EXISTS (SELECT 1 FROM asched_history WHERE batch = old.key)
               LIMIT :limit);

-- name: add_tallies
INSERT INTO asched_tally (batch, succeeded, failed)
VALUES :rows;

-- name: tallied_batches
SELECT json_group_array(DISTINCT batch) FROM asched_tally;

-- name: tallies
SELECT group_concat(json_array(id, json_array(batch, succeeded, failed)))
  FROM asched_tally
 WHERE batch IN (SELECT value FROM json_each(:keys));

-- name: delete_tallies
DELETE FROM asched_tally WHERE id IN (SELECT value FROM json_each(:ids));
