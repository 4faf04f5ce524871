-- See asched.stores.summaries. `starts` lists when some periods begin. A range for each spares a sort of all rows.

-- name: ended_by_period
SELECT group_concat((SELECT CASE WHEN count(*)
                                 THEN json_array((period.value - :start) / :length, count(*), max(late)) END
                       FROM asched_history INDEXED BY asched_history_attempts
                      WHERE late IS NOT NULL AND at >= period.value AND at < period.value + :length))
  FROM json_each(:starts) AS period;

-- name: failures_by_period
SELECT group_concat(json_array(period, attempts))
  FROM (SELECT (at - :start) / :length AS period, count(*) AS attempts
          FROM asched_history INDEXED BY asched_history_setbacks
         WHERE setback = 'FAILED' AND at >= :start AND at < :start + :length * :number
         GROUP BY 1);

-- name: waits
SELECT group_concat((SELECT group_concat(json_array(first, last, attempts))
                       FROM (SELECT max(started - late - :start, 0) / :length AS first,
                                    (started - :start) / :length AS last,
                                    count(*) AS attempts
                               FROM asched_history INDEXED BY asched_history_attempts
                              WHERE late >= :least AND at >= period.value AND at < period.value + :length
                                AND started >= :start
                              GROUP BY 1, 2)))
  FROM json_each(:starts) AS period;

-- name: started_by_period
-- Ids rise with time, but for what nodes' clocks differ by. So a line from an hour earlier bounds each job's range.
SELECT group_concat(json_array(key, status, attempts, start, finish, newest))
  FROM (SELECT history.key, coalesce(setback, 'SUCCEEDED') AS status, count(*) AS attempts, min(started) AS start,
               max(at) AS finish, max(history.id) AS newest
          FROM json_each(:keys) AS wanted
         CROSS JOIN asched_history AS history INDEXED BY asched_history_of_job
            ON history.key = wanted.value
           AND history.id > coalesce((SELECT id
                                        FROM asched_history INDEXED BY asched_history_attempts
                                       WHERE late IS NOT NULL AND at < :start - 3600000000
                                       ORDER BY at DESC
                                       LIMIT 1), 0)
         WHERE late IS NOT NULL AND at >= :start
         GROUP BY history.key, setback, max(started - :start, 0) / :length);

-- name: failures_by_job
SELECT group_concat(json_array(key, attempts, newest))
  FROM (SELECT key, count(*) AS attempts, max(id) AS newest
          FROM asched_history INDEXED BY asched_history_setbacks
         WHERE setback = 'FAILED' AND at >= :since AND instr(key, :search)
         GROUP BY key
         ORDER BY attempts DESC, newest DESC
         LIMIT :limit OFFSET :skip);

-- name: failing
SELECT group_concat(json_array(failure, jobs, ended, newest))
  FROM (SELECT failure, count(*) AS jobs, sum(state IN ('FAILED', 'STOPPED', 'BROKEN')) AS ended, max(id) AS newest
          FROM asched_job INDEXED BY asched_job_failing
         WHERE failure IS NOT NULL
         GROUP BY failure
         ORDER BY jobs DESC, newest DESC
         LIMIT :limit OFFSET :skip);

-- name: due_by_period
SELECT group_concat(json_array(period, jobs))
  FROM (SELECT max(due - :start, 0) / :length AS period, count(*) AS jobs
          FROM asched_job NOT INDEXED
         WHERE due <= :through AND holder IS NULL
         GROUP BY 1);

-- name: repeating_jobs
SELECT group_concat({job})
  FROM (SELECT id
          FROM asched_job NOT INDEXED
         WHERE due <= :through AND holder IS NULL AND instr(shown, 'repeats')
         ORDER BY due, id
         LIMIT :limit) AS first
 CROSS JOIN asched_job AS job ON job.id = first.id;
