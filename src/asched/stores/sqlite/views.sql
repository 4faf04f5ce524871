-- Read-only views under Oracle's names. Names are in upper case, flags are TRUE or FALSE, times are
-- in UTC and durations in seconds. A view whose name the application has taken is left out.
-- A field that equals its default is absent from `data`, hence the calls to coalesce.

CREATE VIEW IF NOT EXISTS asched_job_view AS
SELECT id,
       state,
       node,
       data,
       upper(json_extract(data, '$.name')) AS name,
       coalesce(json_extract(data, '$.spec.written'), json_extract(data, '$.spec')) AS written,
       json_extract(data, '$.status') IS NULL AS enabled,
       CASE WHEN json_extract(data, '$.status') IS NULL AND json_extract(data, '$.spec.event') IS NULL THEN coalesce(
           json_extract(data, '$.retry.due'),
           json_extract(data, '$.backoff_at'),
           json_extract(data, '$.next_at') + coalesce(json_extract(data, '$.next_jitter'), 0)) END AS next_run
  FROM asched_job;

CREATE VIEW IF NOT EXISTS user_scheduler_jobs AS
SELECT name AS job_name,
       CASE WHEN json_extract(data, '$.spec.is_chain') THEN 'CHAIN' ELSE 'STORED_PROCEDURE' END AS job_type,
       json_extract(written, '$.job_action') AS job_action,
       upper(json_extract(written, '$.program_name')) AS program_name,
       (SELECT count(*) FROM json_each(coalesce(json_extract(data, '$.spec.arguments'), '[]'))) AS number_of_arguments,
       upper(json_extract(written, '$.schedule_name')) AS schedule_name,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(written, '$.start_date')) / 1000000, 'unixepoch') AS start_date,
       CASE typeof(json_extract(written, '$.repeat_interval')) WHEN 'integer' THEN (json_extract(written, '$.repeat_interval') / 1e6) || ' seconds' ELSE json_extract(written, '$.repeat_interval') END AS repeat_interval,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(written, '$.end_date')) / 1000000, 'unixepoch') AS end_date,
       upper(coalesce(json_extract(written, '$.job_class'), 'DEFAULT_JOB_CLASS')) AS job_class,
       CASE WHEN enabled THEN 'TRUE' ELSE 'FALSE' END AS enabled,
       CASE WHEN coalesce(json_extract(written, '$.auto_drop'), 1) THEN 'TRUE' ELSE 'FALSE' END AS auto_drop,
       state,
       coalesce(json_extract(written, '$.job_priority'), 3) AS job_priority,
       coalesce(json_extract(data, '$.run_count'), 0) AS run_count,
       json_extract(written, '$.max_runs') AS max_runs,
       coalesce(json_extract(data, '$.failure_count'), 0) AS failure_count,
       json_extract(written, '$.max_failures') AS max_failures,
       coalesce(json_extract(data, '$.retry.retries'), json_extract(data, '$.claim.run.retries'), 0) AS retry_count,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.last_start')) / 1000000, 'unixepoch') AS last_start_date,
       json_extract(data, '$.last_duration') / 1e6 AS last_run_duration,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (next_run) / 1000000, 'unixepoch') AS next_run_date,
       json_extract(written, '$.schedule_limit') / 1e6 AS schedule_limit,
       json_extract(written, '$.max_run_duration') / 1e6 AS max_run_duration,
       CASE WHEN json_extract(written, '$.restart_on_failure') IS NOT NULL THEN 'TRUE' ELSE 'FALSE' END AS restartable,
       CASE WHEN json_extract(written, '$.restart_on_failure') IS NOT NULL THEN 'TRUE' ELSE 'FALSE' END AS restart_on_failure,
       CASE WHEN coalesce(json_extract(written, '$.restart_on_recovery'), 1) THEN 'TRUE' ELSE 'FALSE' END AS restart_on_recovery,
       CASE WHEN json_extract(written, '$.stop_on_window_close') THEN 'TRUE' ELSE 'FALSE' END AS stop_on_window_close,
       CASE WHEN json_extract(data, '$.doomed') THEN 'TRUE' ELSE 'FALSE' END AS deferred_drop,
       upper(json_extract(written, '$.destination_name')) AS destination,
       upper(json_extract(written, '$.credential_name')) AS credential_name,
       json_extract(written, '$.comments') AS comments
  FROM asched_job_view
 WHERE state IS NOT NULL;

CREATE VIEW IF NOT EXISTS user_scheduler_job_log AS
SELECT id AS log_id,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (at) / 1000000, 'unixepoch') AS log_date,
       upper(json_extract(data, '$.job_name')) AS job_name,
       upper(json_extract(data, '$.step')) AS job_subname,
       upper(coalesce(nullif(class, ''), 'DEFAULT_JOB_CLASS')) AS job_class,
       json_extract(data, '$.operation') AS operation,
       json_extract(data, '$.status') AS status,
       json_extract(data, '$.info') AS additional_info
  FROM asched_history;

CREATE VIEW IF NOT EXISTS user_scheduler_job_run_details AS
SELECT id AS log_id,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (at) / 1000000, 'unixepoch') AS log_date,
       upper(json_extract(data, '$.job_name')) AS job_name,
       upper(json_extract(data, '$.step')) AS job_subname,
       json_extract(data, '$.status') AS status,
       coalesce(json_extract(data, '$.details.error_code'), 0) AS "error#",
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.details.scheduled_at')) / 1000000, 'unixepoch') AS req_start_date,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.details.started')) / 1000000, 'unixepoch') AS actual_start_date,
       json_extract(data, '$.details.duration') / 1e6 AS run_duration,
       json_extract(data, '$.details.node') AS instance_id,
       json_extract(data, '$.info') AS additional_info,
       json_extract(data, '$.details.error') AS errors,
       json_extract(data, '$.details.output') AS output
  FROM asched_history
 WHERE is_run;

CREATE VIEW IF NOT EXISTS user_scheduler_running_jobs AS
SELECT name AS job_name,
       upper(json_extract(data, '$.step.path')) AS job_subname,
       json_extract(data, '$.claim.node_name') AS running_instance,
       max(0, strftime('%s', 'now') - json_extract(data, '$.claim.started') / 1000000) AS elapsed_time
  FROM asched_job_view
 WHERE node IS NOT NULL;

CREATE VIEW IF NOT EXISTS user_scheduler_programs AS
SELECT upper(json_extract(data, '$.name')) AS program_name,
       'STORED_PROCEDURE' AS program_type,
       json_extract(data, '$.spec.program_action') AS program_action,
       (SELECT count(*) FROM json_each(coalesce(json_extract(data, '$.spec.arguments'), '[]'))) AS number_of_arguments,
       CASE WHEN coalesce(json_extract(data, '$.enabled'), 1) THEN 'TRUE' ELSE 'FALSE' END AS enabled,
       json_extract(data, '$.spec.comments') AS comments
  FROM asched_definition
 WHERE kind = 'program';

CREATE VIEW IF NOT EXISTS user_scheduler_schedules AS
SELECT upper(json_extract(data, '$.name')) AS schedule_name,
       'CALENDAR' AS schedule_type,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.spec.start_date')) / 1000000, 'unixepoch') AS start_date,
       CASE typeof(json_extract(data, '$.spec.repeat_interval')) WHEN 'integer' THEN (json_extract(data, '$.spec.repeat_interval') / 1e6) || ' seconds' ELSE json_extract(data, '$.spec.repeat_interval') END AS repeat_interval,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.spec.end_date')) / 1000000, 'unixepoch') AS end_date,
       json_extract(data, '$.spec.comments') AS comments
  FROM asched_definition
 WHERE kind = 'schedule';

CREATE VIEW IF NOT EXISTS user_scheduler_chains AS
SELECT upper(json_extract(data, '$.name')) AS chain_name,
       coalesce(json_array_length(data, '$.spec.rules'), 0) AS number_of_rules,
       json_array_length(data, '$.spec.steps') AS number_of_steps,
       CASE WHEN coalesce(json_extract(data, '$.enabled'), 1) THEN 'TRUE' ELSE 'FALSE' END AS enabled,
       json_extract(data, '$.spec.evaluation_interval') / 1e6 AS evaluation_interval,
       json_extract(data, '$.spec.comments') AS comments
  FROM asched_definition
 WHERE kind = 'chain';

CREATE VIEW IF NOT EXISTS user_scheduler_chain_steps AS
SELECT upper(json_extract(data, '$.name')) AS chain_name,
       upper(json_extract(step.value, '$.name')) AS step_name,
       upper(json_extract(step.value, '$.action')) AS program_name,
       upper(json_extract(step.value, '$.event')) AS event_schedule_name,
       CASE WHEN json_extract(step.value, '$.skip') THEN 'TRUE' ELSE 'FALSE' END AS skip,
       CASE WHEN json_extract(step.value, '$.pause') THEN 'TRUE' ELSE 'FALSE' END AS pause,
       CASE WHEN json_extract(step.value, '$.pause_before') THEN 'TRUE' ELSE 'FALSE' END AS pause_before,
       CASE WHEN json_extract(step.value, '$.restart_on_failure') IS NOT NULL THEN 'TRUE' ELSE 'FALSE' END AS restart_on_failure,
       json_extract(step.value, '$.timeout') / 1e6 AS timeout
  FROM asched_definition, json_each(data, '$.spec.steps') AS step
 WHERE kind = 'chain';

CREATE VIEW IF NOT EXISTS user_scheduler_chain_rules AS
SELECT upper(json_extract(data, '$.name')) AS chain_name,
       upper(json_extract(rule.value, '$.name')) AS rule_name,
       json_extract(rule.value, '$.condition') AS condition,
       json_extract(rule.value, '$.action') AS action,
       json_extract(rule.value, '$.comments') AS comments
  FROM asched_definition, json_each(data, '$.spec.rules') AS rule
 WHERE kind = 'chain';

CREATE VIEW IF NOT EXISTS user_scheduler_running_chains AS
SELECT job.name AS job_name,
       upper(json_extract(job.data, '$.step.path')) AS job_subname,
       upper(chain.key) AS chain_name,
       upper(json_extract(step.value, '$.name')) AS step_name,
       CASE substr(json_extract(job.data, '$.progress.states'), step.key + 1, 1)
           WHEN 'N' THEN 'NOT_STARTED' WHEN 'H' THEN 'NOT_STARTED' WHEN 'Z' THEN 'STALLED'
           WHEN 'S' THEN 'SUCCEEDED' WHEN 'F' THEN 'FAILED' WHEN 'T' THEN 'STOPPED'
           WHEN 'R' THEN coalesce(json_extract(active.data, '$.state'), 'SCHEDULED')
           ELSE 'PAUSED' END AS state,
       CASE substr(json_extract(job.data, '$.progress.states'), step.key + 1, 1)
           WHEN 'S' THEN 0 WHEN 'T' THEN 1013
           WHEN 'F' THEN json_extract(job.data, '$.progress.codes."' || step.key || '"') END AS error_code,
       CASE WHEN substr(json_extract(job.data, '$.progress.states'), step.key + 1, 1) IN ('S', 'F', 'T') THEN 'TRUE' ELSE 'FALSE' END AS completed,
       CASE WHEN coalesce(json_extract(job.data, '$.progress.flags."' || step.key || '".skip'), json_extract(step.value, '$.skip')) THEN 'TRUE' ELSE 'FALSE' END AS skip,
       CASE WHEN coalesce(json_extract(job.data, '$.progress.flags."' || step.key || '".pause'), json_extract(step.value, '$.pause')) THEN 'TRUE' ELSE 'FALSE' END AS pause,
       CASE WHEN coalesce(json_extract(job.data, '$.progress.flags."' || step.key || '".pause_before'), json_extract(step.value, '$.pause_before')) THEN 'TRUE' ELSE 'FALSE' END AS pause_before
  FROM asched_job_view AS job
  JOIN asched_part AS plan ON plan.owner = 'plan ' || json_extract(job.data, '$.progress.owner')
  JOIN json_each(json_extract(plan.data, '$.data')) AS chain ON chain.key = json_extract(job.data, '$.progress.chain')
  JOIN json_each(chain.value, '$.steps') AS step
  LEFT JOIN asched_job AS active ON active.key = json_extract(job.data, '$.key') || char(10) || lower(json_extract(step.value, '$.name'))
 WHERE job.node = 0;

-- As in Oracle, `broken` is Y or N here.
CREATE VIEW IF NOT EXISTS user_jobs AS
SELECT CAST(substr(name, 11) AS INTEGER) AS job,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.last_success')) / 1000000, 'unixepoch') AS last_date,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.claim.started')) / 1000000, 'unixepoch') AS this_date,
       CASE WHEN enabled THEN strftime('%Y-%m-%d %H:%M:%S+00:00', (next_run) / 1000000, 'unixepoch') ELSE '4000-01-01 00:00:00+00:00' END AS next_date,
       CASE WHEN enabled THEN 'N' ELSE 'Y' END AS broken,
       coalesce(CASE typeof(json_extract(written, '$.repeat_interval')) WHEN 'integer' THEN (json_extract(written, '$.repeat_interval') / 1e6) || ' seconds' ELSE json_extract(written, '$.repeat_interval') END, 'null') AS interval,
       coalesce(json_extract(data, '$.failure_count'), 0) AS failures,
       json_extract(written, '$.job_action') AS what
  FROM asched_job_view
 WHERE name GLOB 'DBMS_JOB$_[0-9]*' AND state IS NOT NULL AND json_extract(data, '$.doomed') IS NULL;

CREATE VIEW IF NOT EXISTS dba_jobs_running AS
SELECT CAST(substr(name, 11) AS INTEGER) AS job,
       coalesce(json_extract(data, '$.failure_count'), 0) AS failures,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.last_success')) / 1000000, 'unixepoch') AS last_date,
       strftime('%Y-%m-%d %H:%M:%S+00:00', (json_extract(data, '$.claim.started')) / 1000000, 'unixepoch') AS this_date,
       json_extract(data, '$.claim.node_name') AS instance
  FROM asched_job_view
 WHERE name GLOB 'DBMS_JOB$_[0-9]*' AND state IS NOT NULL AND node IS NOT NULL;
