-- See asched.stores.summaries. `starts` lists when some periods begin. Each is one range of an index.

-- name: ended_by_period
SELECT string_agg(json_build_array((period - :start::bigint) / :length::bigint, attempts, latest)::text, ',')
  FROM unnest(translate(:starts, '[]', '{}')::bigint[]) AS period,
LATERAL (SELECT count(*) AS attempts, max(late) AS latest
           FROM asched.history
          WHERE late IS NOT NULL AND at >= period AND at < period + :length::bigint) AS found
 WHERE attempts > 0;

-- name: failures_by_period
SELECT string_agg(json_build_array(period, attempts)::text, ',')
  FROM (SELECT (at - :start::bigint) / :length::bigint AS period, count(*) AS attempts
          FROM asched.history
         WHERE setback = 'FAILED' AND at >= :start::bigint AND at < :start::bigint + :length::bigint * :number::bigint
         GROUP BY 1) AS found;

-- name: waits
SELECT string_agg(json_build_array(first, last, attempts)::text, ',')
  FROM unnest(translate(:starts, '[]', '{}')::bigint[]) AS period,
LATERAL (SELECT greatest(started - late - :start::bigint, 0) / :length::bigint AS first,
                (started - :start::bigint) / :length::bigint AS last,
                count(*) AS attempts
           FROM asched.history
          WHERE late >= :least AND at >= period AND at < period + :length::bigint AND started >= :start::bigint
          GROUP BY 1, 2) AS found;

-- name: started_by_period
-- Ids rise with time, but for what nodes' clocks differ by. So a line from an hour earlier bounds each job's range.
SELECT string_agg(json_build_array(wanted, status, attempts, start, finish, newest)::text, ',')
  FROM json_array_elements_text(:keys::text::json) AS wanted,
LATERAL (SELECT coalesce(setback, 'SUCCEEDED') AS status, count(*) AS attempts, min(started) AS start,
                max(at) AS finish, max(id) AS newest
           FROM asched.history
          WHERE key = wanted AND is_run = 1 AND at + 0 >= :start::bigint
            AND id > coalesce((SELECT id
                                 FROM asched.history
                                WHERE late IS NOT NULL AND at < :start::bigint - 3600000000
                                ORDER BY at DESC
                                LIMIT 1), 0)
          GROUP BY setback, greatest(started - :start::bigint, 0) / :length::bigint) AS found;

-- name: failures_by_job
SELECT string_agg(json_build_array(key, attempts, newest)::text, ',')
  FROM (SELECT key, count(*) AS attempts, max(id) AS newest
          FROM asched.history
         WHERE setback = 'FAILED' AND at >= :since AND strpos(key, :search) > 0
         GROUP BY key
         ORDER BY attempts DESC, newest DESC
         LIMIT :limit OFFSET :skip) AS found;

-- name: failing
SELECT string_agg(json_build_array(failure, jobs, ended, newest)::text, ',')
  FROM (SELECT failure, count(*) AS jobs, count(*) FILTER (WHERE state IN ('FAILED', 'STOPPED', 'BROKEN')) AS ended,
               max(id) AS newest
          FROM asched.job
         WHERE failure IS NOT NULL
         GROUP BY failure
         ORDER BY jobs DESC, newest DESC
         LIMIT :limit OFFSET :skip) AS found;

-- name: due_by_period
SELECT string_agg(json_build_array(period, jobs)::text, ',')
  FROM (SELECT greatest(due - :start::bigint, 0) / :length::bigint AS period, count(*) AS jobs
          FROM asched.job
         WHERE due <= :through AND holder IS NULL
         GROUP BY 1) AS found;

-- name: repeating_jobs
SELECT string_agg({job}, ',')
  FROM asched.job
 WHERE id = ANY (ARRAY(SELECT id
                         FROM asched.job
                        WHERE due <= :through AND holder IS NULL AND strpos(shown, 'repeats') > 0
                        ORDER BY due, id
                        LIMIT :limit));
