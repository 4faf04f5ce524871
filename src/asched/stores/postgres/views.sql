-- Read-only views under Oracle's names. Names are in upper case, and flags are TRUE or FALSE.
-- A field that equals its default is absent from `data`, hence the calls to coalesce.

-- jsonb has no NUL, so each is shown as U+FFFD.
CREATE FUNCTION asched.parse(data text) RETURNS jsonb LANGUAGE sql IMMUTABLE
AS $$ SELECT replace(replace(replace(data, E'\\\\', chr(1)), E'\\u0000', E'\\ufffd'), chr(1), E'\\\\')::jsonb $$;

CREATE FUNCTION asched.instant(micros bigint) RETURNS timestamptz LANGUAGE sql STABLE
AS $$ SELECT to_timestamp(micros / 1000000) + micros % 1000000 * interval '1 microsecond' $$;

CREATE FUNCTION asched.flag(holds boolean) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN holds THEN 'TRUE' ELSE 'FALSE' END $$;

CREATE FUNCTION asched.repeats(every jsonb) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE jsonb_typeof(every) WHEN 'number' THEN (every::numeric / 1e6)::float8::text || ' seconds'
                  ELSE every #>> '{}' END $$;

CREATE FUNCTION asched.count_of(arguments text) RETURNS bigint LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE left(arguments, 1) WHEN '[' THEN jsonb_array_length(asched.parse(arguments))
                  WHEN '{' THEN (SELECT count(*) FROM jsonb_object_keys(asched.parse(arguments))) ELSE 0 END $$;

CREATE VIEW asched.history_view AS SELECT id, at, is_run, class, asched.parse(data) AS data FROM asched.history OFFSET 0;

CREATE VIEW asched.definition_view AS SELECT kind, asched.parse(data) AS data FROM asched.definition OFFSET 0;

CREATE VIEW asched.job_view AS
SELECT id,
       state,
       node,
       data,
       upper(data ->> 'name') AS name,
       coalesce(data #> '{spec,written}', data -> 'spec') AS written,
       data ->> 'status' IS NULL AS enabled,
       CASE WHEN data ->> 'status' IS NULL AND data #>> '{spec,event}' IS NULL THEN coalesce(
           (data #>> '{retry,due}')::bigint,
           (data ->> 'backoff_at')::bigint,
           (data ->> 'next_at')::bigint + coalesce((data ->> 'next_jitter')::bigint, 0)) END AS next_run
  FROM (SELECT id, state, node, asched.parse(data) AS data FROM asched.job OFFSET 0) AS job;

CREATE VIEW asched.user_scheduler_jobs AS
SELECT name AS job_name,
       CASE WHEN (data #>> '{spec,is_chain}')::boolean THEN 'CHAIN' ELSE 'STORED_PROCEDURE' END AS job_type,
       written ->> 'job_action' AS job_action,
       upper(written ->> 'program_name') AS program_name,
       asched.count_of(data #>> '{spec,arguments}') AS number_of_arguments,
       upper(written ->> 'schedule_name') AS schedule_name,
       asched.instant((written ->> 'start_date')::bigint) AS start_date,
       asched.repeats(written #> '{repeat_interval}') AS repeat_interval,
       asched.instant((written ->> 'end_date')::bigint) AS end_date,
       upper(coalesce(written ->> 'job_class', 'DEFAULT_JOB_CLASS')) AS job_class,
       asched.flag(enabled) AS enabled,
       asched.flag(coalesce((written ->> 'auto_drop')::boolean, true)) AS auto_drop,
       state,
       coalesce((written ->> 'job_priority')::bigint, 3) AS job_priority,
       coalesce((data ->> 'run_count')::bigint, 0) AS run_count,
       (written ->> 'max_runs')::bigint AS max_runs,
       coalesce((data ->> 'failure_count')::bigint, 0) AS failure_count,
       (written ->> 'max_failures')::bigint AS max_failures,
       coalesce((data #>> '{retry,retries}')::bigint, (data #>> '{claim,run,retries}')::bigint, 0) AS retry_count,
       asched.instant((data ->> 'last_start')::bigint) AS last_start_date,
       (data ->> 'last_duration')::bigint * interval '1 microsecond' AS last_run_duration,
       asched.instant(next_run) AS next_run_date,
       (written ->> 'schedule_limit')::bigint * interval '1 microsecond' AS schedule_limit,
       (written ->> 'max_run_duration')::bigint * interval '1 microsecond' AS max_run_duration,
       asched.flag(written ->> 'restart_on_failure' IS NOT NULL) AS restartable,
       asched.flag(written ->> 'restart_on_failure' IS NOT NULL) AS restart_on_failure,
       asched.flag(coalesce((written ->> 'restart_on_recovery')::boolean, true)) AS restart_on_recovery,
       asched.flag((written ->> 'stop_on_window_close')::boolean) AS stop_on_window_close,
       asched.flag((data ->> 'doomed')::boolean) AS deferred_drop,
       upper(written ->> 'destination_name') AS destination,
       upper(written ->> 'credential_name') AS credential_name,
       written ->> 'comments' AS comments
  FROM asched.job_view
 WHERE state IS NOT NULL;

CREATE VIEW asched.user_scheduler_job_log AS
SELECT id AS log_id,
       asched.instant(at) AS log_date,
       upper(data ->> 'job_name') AS job_name,
       upper(data ->> 'step') AS job_subname,
       upper(coalesce(nullif(class, ''), 'DEFAULT_JOB_CLASS')) AS job_class,
       data ->> 'operation' AS operation,
       data ->> 'status' AS status,
       data ->> 'info' AS additional_info
  FROM asched.history_view;

CREATE VIEW asched.user_scheduler_job_run_details AS
SELECT id AS log_id,
       asched.instant(at) AS log_date,
       upper(data ->> 'job_name') AS job_name,
       upper(data ->> 'step') AS job_subname,
       data ->> 'status' AS status,
       coalesce((data #>> '{details,error_code}')::bigint, 0) AS "error#",
       asched.instant((data #>> '{details,scheduled_at}')::bigint) AS req_start_date,
       asched.instant((data #>> '{details,started}')::bigint) AS actual_start_date,
       (data #>> '{details,duration}')::bigint * interval '1 microsecond' AS run_duration,
       data #>> '{details,node}' AS instance_id,
       data ->> 'info' AS additional_info,
       data #>> '{details,error}' AS errors,
       data #>> '{details,output}' AS output
  FROM asched.history_view
 WHERE is_run = 1;

CREATE VIEW asched.user_scheduler_running_jobs AS
SELECT name AS job_name,
       upper(data #>> '{step,path}') AS job_subname,
       data #>> '{claim,node_name}' AS running_instance,
       greatest(clock_timestamp() - asched.instant((data #>> '{claim,started}')::bigint), '0') AS elapsed_time
  FROM asched.job_view
 WHERE node IS NOT NULL;

CREATE VIEW asched.user_scheduler_programs AS
SELECT upper(data ->> 'name') AS program_name,
       'STORED_PROCEDURE' AS program_type,
       data #>> '{spec,program_action}' AS program_action,
       asched.count_of(data #>> '{spec,arguments}') AS number_of_arguments,
       asched.flag(coalesce((data ->> 'enabled')::boolean, true)) AS enabled,
       data #>> '{spec,comments}' AS comments
  FROM asched.definition_view
 WHERE kind = 'program';

CREATE VIEW asched.user_scheduler_schedules AS
SELECT upper(data ->> 'name') AS schedule_name,
       'CALENDAR' AS schedule_type,
       asched.instant((data #>> '{spec,start_date}')::bigint) AS start_date,
       asched.repeats(data #> '{spec,repeat_interval}') AS repeat_interval,
       asched.instant((data #>> '{spec,end_date}')::bigint) AS end_date,
       data #>> '{spec,comments}' AS comments
  FROM asched.definition_view
 WHERE kind = 'schedule';

CREATE VIEW asched.user_scheduler_chains AS
SELECT upper(data ->> 'name') AS chain_name,
       coalesce(jsonb_array_length(data #> '{spec,rules}'), 0) AS number_of_rules,
       jsonb_array_length(data #> '{spec,steps}') AS number_of_steps,
       asched.flag(coalesce((data ->> 'enabled')::boolean, true)) AS enabled,
       (data #>> '{spec,evaluation_interval}')::bigint * interval '1 microsecond' AS evaluation_interval,
       data #>> '{spec,comments}' AS comments
  FROM asched.definition_view
 WHERE kind = 'chain';

CREATE VIEW asched.user_scheduler_chain_steps AS
SELECT upper(data ->> 'name') AS chain_name,
       upper(step.value ->> 'name') AS step_name,
       upper(step.value ->> 'action') AS program_name,
       upper(step.value ->> 'event') AS event_schedule_name,
       asched.flag((step.value ->> 'skip')::boolean) AS skip,
       asched.flag((step.value ->> 'pause')::boolean) AS pause,
       asched.flag((step.value ->> 'pause_before')::boolean) AS pause_before,
       asched.flag(step.value ->> 'restart_on_failure' IS NOT NULL) AS restart_on_failure,
       (step.value ->> 'timeout')::bigint * interval '1 microsecond' AS timeout
  FROM asched.definition_view, jsonb_array_elements(data #> '{spec,steps}') AS step
 WHERE kind = 'chain';

CREATE VIEW asched.user_scheduler_chain_rules AS
SELECT upper(data ->> 'name') AS chain_name,
       upper(rule.value ->> 'name') AS rule_name,
       rule.value ->> 'condition' AS condition,
       rule.value ->> 'action' AS action,
       rule.value ->> 'comments' AS comments
  FROM asched.definition_view, jsonb_array_elements(data #> '{spec,rules}') AS rule
 WHERE kind = 'chain';

CREATE VIEW asched.user_scheduler_running_chains AS
SELECT job.name AS job_name,
       upper(job.data #>> '{step,path}') AS job_subname,
       upper(chain.key) AS chain_name,
       upper(step.value ->> 'name') AS step_name,
       CASE substr(job.data #>> '{progress,states}', step.at::int, 1)
           WHEN 'N' THEN 'NOT_STARTED' WHEN 'H' THEN 'NOT_STARTED' WHEN 'Z' THEN 'STALLED'
           WHEN 'S' THEN 'SUCCEEDED' WHEN 'F' THEN 'FAILED' WHEN 'T' THEN 'STOPPED'
           WHEN 'R' THEN coalesce(asched.parse(active.data) ->> 'state', 'SCHEDULED')
           ELSE 'PAUSED' END AS state,
       CASE substr(job.data #>> '{progress,states}', step.at::int, 1)
           WHEN 'S' THEN 0 WHEN 'T' THEN 1013
           WHEN 'F' THEN (job.data #>> ARRAY['progress', 'codes', (step.at - 1)::text])::bigint END AS error_code,
       asched.flag(substr(job.data #>> '{progress,states}', step.at::int, 1) IN ('S', 'F', 'T')) AS completed,
       asched.flag(coalesce((job.data #>> ARRAY['progress', 'flags', (step.at - 1)::text, 'skip'])::boolean, (step.value ->> 'skip')::boolean)) AS skip,
       asched.flag(coalesce((job.data #>> ARRAY['progress', 'flags', (step.at - 1)::text, 'pause'])::boolean, (step.value ->> 'pause')::boolean)) AS pause,
       asched.flag(coalesce((job.data #>> ARRAY['progress', 'flags', (step.at - 1)::text, 'pause_before'])::boolean, (step.value ->> 'pause_before')::boolean)) AS pause_before
  FROM asched.job_view AS job
  JOIN asched.part AS plan ON plan.owner = 'plan ' || (job.data #>> '{progress,owner}')
  JOIN jsonb_each(asched.parse(asched.parse(plan.data) ->> 'data')) AS chain ON chain.key = job.data #>> '{progress,chain}'
 CROSS JOIN jsonb_array_elements(chain.value -> 'steps') WITH ORDINALITY AS step (value, at)
  LEFT JOIN asched.job AS active
    ON asched.short(active.key) = asched.short((job.data ->> 'key') || chr(10) || lower(step.value ->> 'name'))
 WHERE job.node = 0;

-- As in Oracle, `broken` is Y or N here.
CREATE VIEW asched.user_jobs AS
SELECT substr(name, 11)::numeric AS job,
       asched.instant((data ->> 'last_success')::bigint) AS last_date,
       asched.instant((data #>> '{claim,started}')::bigint) AS this_date,
       CASE WHEN enabled THEN asched.instant(next_run) ELSE '4000-01-01 00:00:00+00:00' END AS next_date,
       CASE WHEN enabled THEN 'N' ELSE 'Y' END AS broken,
       coalesce(asched.repeats(written #> '{repeat_interval}'), 'null') AS interval,
       coalesce((data ->> 'failure_count')::bigint, 0) AS failures,
       written ->> 'job_action' AS what
  FROM asched.job_view
 WHERE name ~ '^DBMS_JOB[$]_[0-9]+$' AND state IS NOT NULL AND (data ->> 'doomed')::boolean IS NULL;

CREATE VIEW asched.dba_jobs_running AS
SELECT substr(name, 11)::numeric AS job,
       coalesce((data ->> 'failure_count')::bigint, 0) AS failures,
       asched.instant((data ->> 'last_success')::bigint) AS last_date,
       asched.instant((data #>> '{claim,started}')::bigint) AS this_date,
       data #>> '{claim,node_name}' AS instance
  FROM asched.job_view
 WHERE name ~ '^DBMS_JOB[$]_[0-9]+$' AND state IS NOT NULL AND node IS NOT NULL;
