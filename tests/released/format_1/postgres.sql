--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: asched; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA asched;


--
-- Name: count_of(text); Type: FUNCTION; Schema: asched; Owner: -
--

CREATE FUNCTION asched.count_of(arguments text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT CASE left(arguments, 1) WHEN '[' THEN jsonb_array_length(asched.parse(arguments))
                  WHEN '{' THEN (SELECT count(*) FROM jsonb_object_keys(asched.parse(arguments))) ELSE 0 END $$;


--
-- Name: flag(boolean); Type: FUNCTION; Schema: asched; Owner: -
--

CREATE FUNCTION asched.flag(holds boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT CASE WHEN holds THEN 'TRUE' ELSE 'FALSE' END $$;


--
-- Name: instant(bigint); Type: FUNCTION; Schema: asched; Owner: -
--

CREATE FUNCTION asched.instant(micros bigint) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$ SELECT to_timestamp(micros / 1000000) + micros % 1000000 * interval '1 microsecond' $$;


--
-- Name: parse(text); Type: FUNCTION; Schema: asched; Owner: -
--

CREATE FUNCTION asched.parse(data text) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT replace(replace(replace(data, '\\', chr(1)), '\u0000', '\ufffd'), chr(1), '\\')::jsonb $$;


--
-- Name: repeats(jsonb); Type: FUNCTION; Schema: asched; Owner: -
--

CREATE FUNCTION asched.repeats(every jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT CASE jsonb_typeof(every) WHEN 'number' THEN (every::numeric / 1e6)::float8::text || ' seconds'
                  ELSE every #>> '{}' END $$;


--
-- Name: short(text); Type: FUNCTION; Schema: asched; Owner: -
--

CREATE FUNCTION asched.short(key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT CASE WHEN octet_length(key) < 800 THEN key ELSE left(key, 200) || hashtextextended(key, 0)::text END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: job; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.job (
    id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    state text,
    lane text NOT NULL COLLATE pg_catalog."C",
    lane_id bigint GENERATED ALWAYS AS (hashtextextended(lane, (0)::bigint)) STORED,
    priority bigint NOT NULL,
    due bigint,
    node bigint,
    clock_mark bigint,
    data text NOT NULL,
    CONSTRAINT a_claimed_job_is_not_due CHECK (((node IS NULL) OR (node = 0) OR (due IS NULL)))
)
WITH (autovacuum_vacuum_scale_factor='0.02');


--
-- Name: job_view; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.job_view AS
 SELECT job.id,
    job.state,
    job.node,
    job.data,
    upper((job.data ->> 'name'::text)) AS name,
    COALESCE((job.data #> '{spec,written}'::text[]), (job.data -> 'spec'::text)) AS written,
    ((job.data ->> 'status'::text) IS NULL) AS enabled,
        CASE
            WHEN (((job.data ->> 'status'::text) IS NULL) AND ((job.data #>> '{spec,event}'::text[]) IS NULL)) THEN COALESCE(((job.data #>> '{retry,due}'::text[]))::bigint, ((job.data ->> 'backoff_at'::text))::bigint, (((job.data ->> 'next_at'::text))::bigint + COALESCE(((job.data ->> 'next_jitter'::text))::bigint, (0)::bigint)))
            ELSE NULL::bigint
        END AS next_run
   FROM ( SELECT job_1.id,
            job_1.state,
            job_1.node,
            asched.parse(job_1.data) AS data
           FROM asched.job job_1
         OFFSET 0) job;


--
-- Name: dba_jobs_running; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.dba_jobs_running AS
 SELECT (substr(job_view.name, 11))::numeric AS job,
    COALESCE(((job_view.data ->> 'failure_count'::text))::bigint, (0)::bigint) AS failures,
    asched.instant(((job_view.data ->> 'last_success'::text))::bigint) AS last_date,
    asched.instant(((job_view.data #>> '{claim,started}'::text[]))::bigint) AS this_date,
    (job_view.data #>> '{claim,node_name}'::text[]) AS instance
   FROM asched.job_view
  WHERE ((job_view.name ~ '^DBMS_JOB[$]_[0-9]+$'::text) AND (job_view.state IS NOT NULL) AND (job_view.node IS NOT NULL));


--
-- Name: definition; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.definition (
    id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    data text NOT NULL
);


--
-- Name: definition_view; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.definition_view AS
 SELECT definition.kind,
    asched.parse(definition.data) AS data
   FROM asched.definition
 OFFSET 0;


--
-- Name: history; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.history (
    id bigint NOT NULL,
    at bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    is_run bigint NOT NULL,
    class text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL
);


--
-- Name: history_id_seq; Type: SEQUENCE; Schema: asched; Owner: -
--

ALTER TABLE asched.history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME asched.history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: history_view; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.history_view AS
 SELECT history.id,
    history.at,
    history.is_run,
    history.class,
    asched.parse(history.data) AS data
   FROM asched.history
 OFFSET 0;


--
-- Name: lease; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.lease (
    node bigint NOT NULL,
    name text NOT NULL,
    length bigint NOT NULL,
    beats bigint NOT NULL,
    renewed_at bigint
);


--
-- Name: meta; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.meta (
    name text NOT NULL,
    value bigint NOT NULL
);


--
-- Name: node; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.node (
    id bigint NOT NULL,
    data text NOT NULL
);


--
-- Name: part; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.part (
    id bigint NOT NULL,
    owner text NOT NULL COLLATE pg_catalog."C",
    at bigint,
    data text NOT NULL
);


--
-- Name: part_id_seq; Type: SEQUENCE; Schema: asched; Owner: -
--

ALTER TABLE asched.part ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME asched.part_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: serial; Type: SEQUENCE; Schema: asched; Owner: -
--

CREATE SEQUENCE asched.serial
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: task; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.task (
    key text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL
);


--
-- Name: use; Type: TABLE; Schema: asched; Owner: -
--

CREATE TABLE asched.use (
    used text NOT NULL COLLATE pg_catalog."C",
    used_by text NOT NULL COLLATE pg_catalog."C"
);

ALTER TABLE ONLY asched.use REPLICA IDENTITY FULL;


--
-- Name: user_jobs; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_jobs AS
 SELECT (substr(job_view.name, 11))::numeric AS job,
    asched.instant(((job_view.data ->> 'last_success'::text))::bigint) AS last_date,
    asched.instant(((job_view.data #>> '{claim,started}'::text[]))::bigint) AS this_date,
        CASE
            WHEN job_view.enabled THEN asched.instant(job_view.next_run)
            ELSE '4000-01-01 00:00:00+00'::timestamp with time zone
        END AS next_date,
        CASE
            WHEN job_view.enabled THEN 'N'::text
            ELSE 'Y'::text
        END AS broken,
    COALESCE(asched.repeats((job_view.written #> '{repeat_interval}'::text[])), 'null'::text) AS "interval",
    COALESCE(((job_view.data ->> 'failure_count'::text))::bigint, (0)::bigint) AS failures,
    (job_view.written ->> 'job_action'::text) AS what
   FROM asched.job_view
  WHERE ((job_view.name ~ '^DBMS_JOB[$]_[0-9]+$'::text) AND (job_view.state IS NOT NULL) AND (((job_view.data ->> 'doomed'::text))::boolean IS NULL));


--
-- Name: user_scheduler_chain_rules; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_chain_rules AS
 SELECT upper((definition_view.data ->> 'name'::text)) AS chain_name,
    upper((rule.value ->> 'name'::text)) AS rule_name,
    (rule.value ->> 'condition'::text) AS condition,
    (rule.value ->> 'action'::text) AS action,
    (rule.value ->> 'comments'::text) AS comments
   FROM asched.definition_view,
    LATERAL jsonb_array_elements((definition_view.data #> '{spec,rules}'::text[])) rule(value)
  WHERE (definition_view.kind = 'chain'::text);


--
-- Name: user_scheduler_chain_steps; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_chain_steps AS
 SELECT upper((definition_view.data ->> 'name'::text)) AS chain_name,
    upper((step.value ->> 'name'::text)) AS step_name,
    upper((step.value ->> 'action'::text)) AS program_name,
    upper((step.value ->> 'event'::text)) AS event_schedule_name,
    asched.flag(((step.value ->> 'skip'::text))::boolean) AS skip,
    asched.flag(((step.value ->> 'pause'::text))::boolean) AS pause,
    asched.flag(((step.value ->> 'pause_before'::text))::boolean) AS pause_before,
    asched.flag(((step.value ->> 'restart_on_failure'::text) IS NOT NULL)) AS restart_on_failure,
    ((((step.value ->> 'timeout'::text))::bigint)::double precision * '00:00:00.000001'::interval) AS timeout
   FROM asched.definition_view,
    LATERAL jsonb_array_elements((definition_view.data #> '{spec,steps}'::text[])) step(value)
  WHERE (definition_view.kind = 'chain'::text);


--
-- Name: user_scheduler_chains; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_chains AS
 SELECT upper((definition_view.data ->> 'name'::text)) AS chain_name,
    COALESCE(jsonb_array_length((definition_view.data #> '{spec,rules}'::text[])), 0) AS number_of_rules,
    jsonb_array_length((definition_view.data #> '{spec,steps}'::text[])) AS number_of_steps,
    asched.flag(COALESCE(((definition_view.data ->> 'enabled'::text))::boolean, true)) AS enabled,
    ((((definition_view.data #>> '{spec,evaluation_interval}'::text[]))::bigint)::double precision * '00:00:00.000001'::interval) AS evaluation_interval,
    (definition_view.data #>> '{spec,comments}'::text[]) AS comments
   FROM asched.definition_view
  WHERE (definition_view.kind = 'chain'::text);


--
-- Name: user_scheduler_job_log; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_job_log AS
 SELECT history_view.id AS log_id,
    asched.instant(history_view.at) AS log_date,
    upper((history_view.data ->> 'job_name'::text)) AS job_name,
    upper((history_view.data ->> 'step'::text)) AS job_subname,
    upper(COALESCE(NULLIF(history_view.class, ''::text), 'DEFAULT_JOB_CLASS'::text)) AS job_class,
    (history_view.data ->> 'operation'::text) AS operation,
    (history_view.data ->> 'status'::text) AS status,
    (history_view.data ->> 'info'::text) AS additional_info
   FROM asched.history_view;


--
-- Name: user_scheduler_job_run_details; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_job_run_details AS
 SELECT history_view.id AS log_id,
    asched.instant(history_view.at) AS log_date,
    upper((history_view.data ->> 'job_name'::text)) AS job_name,
    upper((history_view.data ->> 'step'::text)) AS job_subname,
    (history_view.data ->> 'status'::text) AS status,
    COALESCE(((history_view.data #>> '{details,error_code}'::text[]))::bigint, (0)::bigint) AS "error#",
    asched.instant(((history_view.data #>> '{details,scheduled_at}'::text[]))::bigint) AS req_start_date,
    asched.instant(((history_view.data #>> '{details,started}'::text[]))::bigint) AS actual_start_date,
    ((((history_view.data #>> '{details,duration}'::text[]))::bigint)::double precision * '00:00:00.000001'::interval) AS run_duration,
    (history_view.data #>> '{details,node}'::text[]) AS instance_id,
    (history_view.data ->> 'info'::text) AS additional_info,
    (history_view.data #>> '{details,error}'::text[]) AS errors,
    (history_view.data #>> '{details,output}'::text[]) AS output
   FROM asched.history_view
  WHERE (history_view.is_run = 1);


--
-- Name: user_scheduler_jobs; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_jobs AS
 SELECT job_view.name AS job_name,
        CASE
            WHEN ((job_view.data #>> '{spec,is_chain}'::text[]))::boolean THEN 'CHAIN'::text
            ELSE 'STORED_PROCEDURE'::text
        END AS job_type,
    (job_view.written ->> 'job_action'::text) AS job_action,
    upper((job_view.written ->> 'program_name'::text)) AS program_name,
    asched.count_of((job_view.data #>> '{spec,arguments}'::text[])) AS number_of_arguments,
    upper((job_view.written ->> 'schedule_name'::text)) AS schedule_name,
    asched.instant(((job_view.written ->> 'start_date'::text))::bigint) AS start_date,
    asched.repeats((job_view.written #> '{repeat_interval}'::text[])) AS repeat_interval,
    asched.instant(((job_view.written ->> 'end_date'::text))::bigint) AS end_date,
    upper(COALESCE((job_view.written ->> 'job_class'::text), 'DEFAULT_JOB_CLASS'::text)) AS job_class,
    asched.flag(job_view.enabled) AS enabled,
    asched.flag(COALESCE(((job_view.written ->> 'auto_drop'::text))::boolean, true)) AS auto_drop,
    job_view.state,
    COALESCE(((job_view.written ->> 'job_priority'::text))::bigint, (3)::bigint) AS job_priority,
    COALESCE(((job_view.data ->> 'run_count'::text))::bigint, (0)::bigint) AS run_count,
    ((job_view.written ->> 'max_runs'::text))::bigint AS max_runs,
    COALESCE(((job_view.data ->> 'failure_count'::text))::bigint, (0)::bigint) AS failure_count,
    ((job_view.written ->> 'max_failures'::text))::bigint AS max_failures,
    COALESCE(((job_view.data #>> '{retry,retries}'::text[]))::bigint, ((job_view.data #>> '{claim,run,retries}'::text[]))::bigint, (0)::bigint) AS retry_count,
    asched.instant(((job_view.data ->> 'last_start'::text))::bigint) AS last_start_date,
    ((((job_view.data ->> 'last_duration'::text))::bigint)::double precision * '00:00:00.000001'::interval) AS last_run_duration,
    asched.instant(job_view.next_run) AS next_run_date,
    ((((job_view.written ->> 'schedule_limit'::text))::bigint)::double precision * '00:00:00.000001'::interval) AS schedule_limit,
    ((((job_view.written ->> 'max_run_duration'::text))::bigint)::double precision * '00:00:00.000001'::interval) AS max_run_duration,
    asched.flag(((job_view.written ->> 'restart_on_failure'::text) IS NOT NULL)) AS restartable,
    asched.flag(((job_view.written ->> 'restart_on_failure'::text) IS NOT NULL)) AS restart_on_failure,
    asched.flag(COALESCE(((job_view.written ->> 'restart_on_recovery'::text))::boolean, true)) AS restart_on_recovery,
    asched.flag(((job_view.written ->> 'stop_on_window_close'::text))::boolean) AS stop_on_window_close,
    asched.flag(((job_view.data ->> 'doomed'::text))::boolean) AS deferred_drop,
    upper((job_view.written ->> 'destination_name'::text)) AS destination,
    upper((job_view.written ->> 'credential_name'::text)) AS credential_name,
    (job_view.written ->> 'comments'::text) AS comments
   FROM asched.job_view
  WHERE (job_view.state IS NOT NULL);


--
-- Name: user_scheduler_programs; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_programs AS
 SELECT upper((definition_view.data ->> 'name'::text)) AS program_name,
    'STORED_PROCEDURE'::text AS program_type,
    (definition_view.data #>> '{spec,program_action}'::text[]) AS program_action,
    asched.count_of((definition_view.data #>> '{spec,arguments}'::text[])) AS number_of_arguments,
    asched.flag(COALESCE(((definition_view.data ->> 'enabled'::text))::boolean, true)) AS enabled,
    (definition_view.data #>> '{spec,comments}'::text[]) AS comments
   FROM asched.definition_view
  WHERE (definition_view.kind = 'program'::text);


--
-- Name: user_scheduler_running_chains; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_running_chains AS
 SELECT job.name AS job_name,
    upper((job.data #>> '{step,path}'::text[])) AS job_subname,
    upper(chain.key) AS chain_name,
    upper((step.value ->> 'name'::text)) AS step_name,
        CASE substr((job.data #>> '{progress,states}'::text[]), (step.at)::integer, 1)
            WHEN 'N'::text THEN 'NOT_STARTED'::text
            WHEN 'H'::text THEN 'NOT_STARTED'::text
            WHEN 'Z'::text THEN 'STALLED'::text
            WHEN 'S'::text THEN 'SUCCEEDED'::text
            WHEN 'F'::text THEN 'FAILED'::text
            WHEN 'T'::text THEN 'STOPPED'::text
            WHEN 'R'::text THEN COALESCE((asched.parse(active.data) ->> 'state'::text), 'SCHEDULED'::text)
            ELSE 'PAUSED'::text
        END AS state,
        CASE substr((job.data #>> '{progress,states}'::text[]), (step.at)::integer, 1)
            WHEN 'S'::text THEN (0)::bigint
            WHEN 'T'::text THEN (1013)::bigint
            WHEN 'F'::text THEN ((job.data #>> ARRAY['progress'::text, 'codes'::text, ((step.at - 1))::text]))::bigint
            ELSE NULL::bigint
        END AS error_code,
    asched.flag((substr((job.data #>> '{progress,states}'::text[]), (step.at)::integer, 1) = ANY (ARRAY['S'::text, 'F'::text, 'T'::text]))) AS completed,
    asched.flag(COALESCE(((job.data #>> ARRAY['progress'::text, 'flags'::text, ((step.at - 1))::text, 'skip'::text]))::boolean, ((step.value ->> 'skip'::text))::boolean)) AS skip,
    asched.flag(COALESCE(((job.data #>> ARRAY['progress'::text, 'flags'::text, ((step.at - 1))::text, 'pause'::text]))::boolean, ((step.value ->> 'pause'::text))::boolean)) AS pause,
    asched.flag(COALESCE(((job.data #>> ARRAY['progress'::text, 'flags'::text, ((step.at - 1))::text, 'pause_before'::text]))::boolean, ((step.value ->> 'pause_before'::text))::boolean)) AS pause_before
   FROM ((((asched.job_view job
     JOIN asched.part plan ON ((plan.owner = ('plan '::text || (job.data #>> '{progress,owner}'::text[])))))
     JOIN LATERAL jsonb_each(asched.parse((asched.parse(plan.data) ->> 'data'::text))) chain(key, value) ON ((chain.key = (job.data #>> '{progress,chain}'::text[]))))
     CROSS JOIN LATERAL jsonb_array_elements((chain.value -> 'steps'::text)) WITH ORDINALITY step(value, at))
     LEFT JOIN asched.job active ON ((asched.short(active.key) = asched.short((((job.data ->> 'key'::text) || chr(10)) || lower((step.value ->> 'name'::text)))))))
  WHERE (job.node = 0);


--
-- Name: user_scheduler_running_jobs; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_running_jobs AS
 SELECT job_view.name AS job_name,
    upper((job_view.data #>> '{step,path}'::text[])) AS job_subname,
    (job_view.data #>> '{claim,node_name}'::text[]) AS running_instance,
    GREATEST((clock_timestamp() - asched.instant(((job_view.data #>> '{claim,started}'::text[]))::bigint)), '00:00:00'::interval) AS elapsed_time
   FROM asched.job_view
  WHERE (job_view.node IS NOT NULL);


--
-- Name: user_scheduler_schedules; Type: VIEW; Schema: asched; Owner: -
--

CREATE VIEW asched.user_scheduler_schedules AS
 SELECT upper((definition_view.data ->> 'name'::text)) AS schedule_name,
    'CALENDAR'::text AS schedule_type,
    asched.instant(((definition_view.data #>> '{spec,start_date}'::text[]))::bigint) AS start_date,
    asched.repeats((definition_view.data #> '{spec,repeat_interval}'::text[])) AS repeat_interval,
    asched.instant(((definition_view.data #>> '{spec,end_date}'::text[]))::bigint) AS end_date,
    (definition_view.data #>> '{spec,comments}'::text[]) AS comments
   FROM asched.definition_view
  WHERE (definition_view.kind = 'schedule'::text);


--
-- Data for Name: definition; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.definition VALUES (13, 'holidays', 'schedule', '{"id":13,"name":"holidays","key":"holidays","spec":{"type":"schedule","repeat_interval":"FREQ=YEARLY;BYDATE=0102","default_zone":"Europe/Berlin"},"created":1893499200049675,"declared":{"applied":{"name":"holidays","spec":{"type":"schedule","repeat_interval":"FREQ=YEARLY;BYDATE=0102","default_zone":"Europe/Berlin"}},"versions":["48db48b6c52307b5"]}}');
INSERT INTO asched.definition VALUES (14, 'night', 'window', '{"id":14,"name":"night","key":"night","spec":{"type":"window","repeat_interval":"FREQ=DAILY;BYHOUR=1;BYMINUTE=0;BYSECOND=0","duration":7200000000,"default_zone":"Europe/Berlin"},"created":1893499200049675,"declared":{"applied":{"name":"night","spec":{"type":"window","repeat_interval":"FREQ=DAILY;BYHOUR=1;BYMINUTE=0;BYSECOND=0","duration":7200000000,"default_zone":"Europe/Berlin"}},"versions":["4b28670d7881ff7f"]}}');
INSERT INTO asched.definition VALUES (15, 'pair', 'class', '{"id":15,"name":"pair","key":"pair","spec":{"type":"class","max_concurrency":2,"log_history":7776000000000,"blackout":"night"},"created":1893499200049675,"declared":{"applied":{"name":"pair","spec":{"type":"class","max_concurrency":2,"log_history":7776000000000,"blackout":"night"}},"versions":["45b86a06a18569d1"]},"uses":["night"]}');
INSERT INTO asched.definition VALUES (16, 'greet', 'program', '{"id":16,"name":"greet","key":"greet","spec":{"type":"program","program_action":"note","arguments":"{\"text\":\"hello\"}"},"created":1893499200049675,"declared":{"applied":{"name":"greet","spec":{"type":"program","program_action":"note","arguments":"{\"text\":\"hello\"}"}},"versions":["1a1d5361101b942f"]}}');
INSERT INTO asched.definition VALUES (17, 'inner', 'chain', '{"id":17,"name":"inner","key":"inner","spec":{"type":"chain","steps":[{"name":"quick","action":"note","arguments":"[\"inner\"]"},{"name":"slow","action":"endless","after":["quick"]}]},"created":1893499200049675,"declared":{"applied":{"name":"inner","spec":{"type":"chain","steps":[{"name":"quick","action":"note","arguments":"[\"inner\"]"},{"name":"slow","action":"endless","after":["quick"]}]}},"versions":["e6ee508259419647"]}}');
INSERT INTO asched.definition VALUES (18, 'load', 'chain', '{"id":18,"name":"load","key":"load","spec":{"type":"chain","steps":[{"name":"extract","action":"note","arguments":"[\"rows\"]"},{"name":"nested","action":"inner","after":["extract"]},{"name":"approval","after":["extract"],"event":"approved"},{"name":"report","action":"summarize","after":["nested","approval"]}]},"created":1893499200049675,"declared":{"applied":{"name":"load","spec":{"type":"chain","steps":[{"name":"extract","action":"note","arguments":"[\"rows\"]"},{"name":"nested","action":"inner","after":["extract"]},{"name":"approval","after":["extract"],"event":"approved"},{"name":"report","action":"summarize","after":["nested","approval"]}]}},"versions":["0439c866ab5c28aa"]},"uses":["inner"]}');
INSERT INTO asched.definition VALUES (41, 'mondays', 'schedule', '{"id":41,"name":"mondays","key":"mondays","spec":{"type":"schedule","repeat_interval":"0 6 * * 1","timezone":"UTC","comments":"made, not declared","default_zone":"Europe/Berlin"},"created":1893499200094372}');
INSERT INTO asched.definition VALUES (42, 'lunch', 'window', '{"id":42,"name":"lunch","key":"lunch","spec":{"type":"window","repeat_interval":"0 12 * * *","duration":3600000000,"default_zone":"Europe/Berlin"},"created":1893499200094372,"enabled":false}');
INSERT INTO asched.definition VALUES (43, 'solo', 'class', '{"id":43,"name":"solo","key":"solo","spec":{"type":"class","max_concurrency":1},"created":1893499200094372}');
INSERT INTO asched.definition VALUES (44, 'farewell', 'program', '{"id":44,"name":"farewell","key":"farewell","spec":{"type":"program","program_action":"note","arguments":"[\"bye\"]","argument_names":["text"]},"created":1893499200094372}');
INSERT INTO asched.definition VALUES (45, 'ruled', 'chain', '{"id":45,"name":"ruled","key":"ruled","spec":{"type":"chain","steps":[{"name":"a","action":"note"},{"name":"b","action":"note","pause_before":true}],"rules":[{"condition":"TRUE","action":"START a"},{"condition":"a SUCCEEDED","action":"START b"},{"condition":"b COMPLETED","action":"END"}]},"created":1893499200094372}');


--
-- Data for Name: history; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (1, 1893499200107391, 'hourly', 1, 'pair', '{"at":1893499200107391,"job_name":"hourly","key":"hourly","job":21,"operation":"RUN","status":"SUCCEEDED","details":{"run_key":"b8ec09d3e183-12-1","scheduled_at":1893499200000000,"started":1893499200106865,"duration":432,"node":"writer","result":"\"\""},"job_class":"pair"}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (2, 1893499200114676, 'daily', 0, '', '{"at":1893499200114676,"job_name":"daily","key":"daily","job":20,"operation":"UPDATE","info":"max_failures"}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (3, 1893499200125311, 'ship', 0, '', '{"at":1893499200125311,"job_name":"ship","key":"ship","job":19,"operation":"DISABLE"}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (4, 1893499200128263, 'drifting', 1, '', '{"at":1893499200128263,"job_name":"drifting","key":"drifting","job":50,"operation":"RUN","status":"SUCCEEDED","details":{"run_key":"b8ec09d3e183-12-4","scheduled_at":1893499200094372,"started":1893499200121981,"duration":780,"node":"writer","result":"\"\""}}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (5, 1893499200128263, 'retrying', 1, '', '{"at":1893499200128263,"job_name":"retrying","key":"retrying","job":51,"operation":"RUN","info":"JobError: the card was declined","status":"FAILED","details":{"run_key":"b8ec09d3e183-12-5","scheduled_at":1893499200094372,"started":1893499200122025,"duration":784,"node":"writer","error_code":20001,"error":"Traceback (most recent call last):\n  File \"app.py\", line 43, in charge\n    raise JobError(\"the card was declined\", code=20001)\nasched.errors.JobError: the card was declined\n"}}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (6, 1893499200128263, 'broken', 1, '', '{"at":1893499200128263,"job_name":"broken","key":"broken","job":52,"operation":"RUN","info":"JobError: the card was declined","status":"FAILED","details":{"run_key":"b8ec09d3e183-12-6","scheduled_at":1893499200094372,"started":1893499200122058,"duration":1079,"node":"writer","error_code":20001,"error":"Traceback (most recent call last):\n  File \"app.py\", line 43, in charge\n    raise JobError(\"the card was declined\", code=20001)\nasched.errors.JobError: the card was declined\n"}}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (7, 1893499200128263, 'broken', 0, '', '{"at":1893499200128263,"job_name":"broken","key":"broken","job":52,"operation":"BROKEN","info":"1 failed run in a row (max_failures=1)"}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (8, 1893499200128263, 'failed', 1, '', '{"at":1893499200128263,"job_name":"failed","key":"failed","job":53,"operation":"RUN","info":"JobError: the card was declined","status":"FAILED","details":{"run_key":"b8ec09d3e183-12-7","scheduled_at":1893499200094372,"started":1893499200122068,"duration":1152,"node":"writer","error_code":20001,"error":"Traceback (most recent call last):\n  File \"app.py\", line 43, in charge\n    raise JobError(\"the card was declined\", code=20001)\nasched.errors.JobError: the card was declined\n"}}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (9, 1893499200132413, 'half done', 1, '', '{"at":1893499200132413,"job_name":"half done","key":"half done","job":56,"operation":"RUN","status":"SUCCEEDED","details":{"run_key":"b8ec09d3e183-12-10","scheduled_at":1893499200107391,"started":1893499200127995,"duration":496,"node":"writer","result":"\"rows\""},"step":"extract"}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (10, 1893499200132413, 'paused', 1, '', '{"at":1893499200132413,"job_name":"paused","key":"paused","job":57,"operation":"RUN","status":"SUCCEEDED","details":{"run_key":"b8ec09d3e183-12-11","scheduled_at":1893499200107391,"started":1893499200128059,"duration":451,"node":"writer","result":"\"\""},"step":"a"}');
INSERT INTO asched.history OVERRIDING SYSTEM VALUE VALUES (11, 1893499200144650, 'half done', 1, '', '{"at":1893499200144650,"job_name":"half done","key":"half done","job":56,"operation":"RUN","status":"SUCCEEDED","details":{"run_key":"b8ec09d3e183-12-14","scheduled_at":1893499200132413,"started":1893499200142194,"duration":411,"node":"writer","result":"\"inner\""},"step":"nested.quick"}');


--
-- Data for Name: job; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.job VALUES (46, 'weekly', 'SCHEDULED', 'note

solo

', DEFAULT, 3, 1893996012576184, NULL, 1893499200094372, '{"id":46,"name":"Weekly","key":"weekly","spec":{"type":"job","job_action":"note","arguments":"[\"bye\"]","repeat_interval":"0 6 * * 1","jitter":60000000,"start_zone":"UTC","default_zone":"Europe/Berlin","schedule_name":"mondays","program_name":"farewell","job_class":"solo","written":{"type":"job","jitter":60000000,"default_zone":"Europe/Berlin","schedule_name":"mondays","program_name":"farewell","job_class":"solo"},"uses":["mondays","farewell","solo"]},"created":1893499200094372,"salt":203323916673411,"next_at":1893996000000000,"next_jitter":12576184,"due":1893996012576184,"lane":"note\n\nsolo\n\n","clock_mark":1893499200094372}');
INSERT INTO asched.job VALUES (47, 'in the night', 'SCHEDULED', 'old_note



', DEFAULT, 3, 1893542400000000, NULL, 1893499200094372, '{"id":47,"name":"in the night","key":"in the night","spec":{"type":"job","job_action":"old_note","repeat_interval":"FREQ=DAILY;BYHOUR=1;BYMINUTE=0;BYSECOND=0","timezone":"Europe/Berlin","default_zone":"Europe/Berlin","schedule_name":"night","stop_on_window_close":true,"written":{"type":"job","job_action":"old_note","default_zone":"Europe/Berlin","schedule_name":"night","stop_on_window_close":true},"uses":["night"],"window":{"name":"night","repeat_interval":"FREQ=DAILY;BYHOUR=1;BYMINUTE=0;BYSECOND=0","start":1893492000049675,"start_given":false,"zone":"Europe/Berlin","duration":7200000000}},"created":1893499200094372,"salt":203323916673411,"next_at":1893542400000000,"due":1893542400000000,"lane":"old_note\n\n\n\n","clock_mark":1893499200094372}');
INSERT INTO asched.job VALUES (48, 'with an offset', 'SCHEDULED', 'note



', DEFAULT, 3, 1893632400000000, NULL, NULL, '{"id":48,"name":"with an offset","key":"with an offset","spec":{"type":"job","job_action":"note","repeat_interval":"0 2 * * *","start_date":1893585600000000,"default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"next_at":1893632400000000,"due":1893632400000000,"lane":"note\n\n\n\n"}');
INSERT INTO asched.job VALUES (49, 'with a region', 'SCHEDULED', 'note



', DEFAULT, 3, 1893603600000000, NULL, NULL, '{"id":49,"name":"with a region","key":"with a region","spec":{"type":"job","job_action":"note","repeat_interval":"0 2 * * *","start_date":1893585600000000,"start_zone":"Asia/Tokyo","default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"next_at":1893603600000000,"due":1893603600000000,"lane":"note\n\n\n\n"}');
INSERT INTO asched.job VALUES (21, 'hourly', 'SCHEDULED', 'note
hourly
pair

', DEFAULT, 3, 1893502800000000, NULL, 1893499200000000, '{"id":21,"name":"hourly","key":"hourly","spec":{"type":"job","job_action":"note","repeat_interval":3600000000,"start_date":1893499200000000,"max_runs":5,"default_zone":"Europe/Berlin","job_class":"pair","written":{"type":"job","job_action":"note","repeat_interval":3600000000,"start_date":1893499200000000,"max_runs":5,"default_zone":"Europe/Berlin","job_class":"pair"},"uses":["pair","night"],"blackouts":[{"name":"night","repeat_interval":"FREQ=DAILY;BYHOUR=1;BYMINUTE=0;BYSECOND=0","start":1893492000049675,"start_given":false,"zone":"Europe/Berlin","duration":7200000000}]},"created":1893499200049675,"salt":203323916673411,"declared":{"applied":{"name":"hourly","spec":{"type":"job","job_action":"note","repeat_interval":3600000000,"start_date":1893499200000000,"max_runs":5,"default_zone":"Europe/Berlin","job_class":"pair"}},"versions":["c51b3a79304b504d"]},"next_at":1893502800000000,"done_through":1893499200000000,"runs_used":1,"run_count":1,"last_start":1893499200106865,"last_duration":432,"last_success":1893499200106865,"due":1893502800000000,"lane":"note\nhourly\npair\n\n","clock_mark":1893499200000000}');
INSERT INTO asched.job VALUES (20, 'daily', 'SCHEDULED', 'note
daily


', DEFAULT, 3, 1893657600000000, NULL, 1893499200049675, '{"id":20,"name":"daily","key":"daily","spec":{"type":"job","job_action":"note","arguments":"{\"text\":\"hello\"}","repeat_interval":"FREQ=DAILY;BYHOUR=9;BYMINUTE=0;BYSECOND=0;EXCLUDE=holidays","max_failures":5,"default_zone":"Europe/Berlin","program_name":"greet","written":{"type":"job","repeat_interval":"FREQ=DAILY;BYHOUR=9;BYMINUTE=0;BYSECOND=0;EXCLUDE=holidays","max_failures":5,"default_zone":"Europe/Berlin","program_name":"greet"},"uses":["holidays","greet"],"named":[{"name":"holidays","repeat_interval":"FREQ=YEARLY;BYDATE=0102"}]},"created":1893499200049675,"salt":203323916673411,"declared":{"applied":{"name":"daily","spec":{"type":"job","repeat_interval":"FREQ=DAILY;BYHOUR=9;BYMINUTE=0;BYSECOND=0;EXCLUDE=holidays","default_zone":"Europe/Berlin","program_name":"greet"}},"versions":["3322f0c0e9c0c725"]},"next_at":1893657600000000,"due":1893657600000000,"lane":"note\ndaily\n\n\n","clock_mark":1893499200049675}');
INSERT INTO asched.job VALUES (19, 'ship', 'DISABLED', 'ship
ship


', DEFAULT, 3, NULL, NULL, NULL, '{"id":19,"name":"ship","key":"ship","spec":{"type":"job","job_action":"ship","default_zone":"Europe/Berlin","event":"paid"},"created":1893499200049675,"salt":203323916673411,"declared":{"applied":{"name":"ship","spec":{"type":"job","job_action":"ship","default_zone":"Europe/Berlin","event":"paid"}},"versions":["d6c5c5909bac4ba1"]},"status":"DISABLED","next_at":253402041600000000,"inbox":[{"name":"paid","at":1893499200129780,"payload":"{\"order\":0}"}],"backlog":true,"state":"DISABLED","lane":"ship\nship\n\n\n"}');
INSERT INTO asched.job VALUES (58, 'übermorgen', 'SCHEDULED', 'note



', DEFAULT, 3, 1893672000000000, NULL, NULL, '{"id":58,"name":"Übermorgen","key":"übermorgen","spec":{"type":"job","job_action":"note","arguments":"[\"später\"]","start_date":1893672000000000,"default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"next_at":1893672000000000,"due":1893672000000000,"lane":"note\n\n\n\n"}');
INSERT INTO asched.job VALUES (59, 'disabled', 'DISABLED', 'note



', DEFAULT, 3, NULL, NULL, NULL, '{"id":59,"name":"disabled","key":"disabled","spec":{"type":"job","job_action":"note","default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"status":"DISABLED","next_at":1893499200094372,"state":"DISABLED","lane":"note\n\n\n\n"}');
INSERT INTO asched.job VALUES (54, 'in flight', 'RUNNING', 'endless



', DEFAULT, 3, NULL, 12, NULL, '{"id":54,"name":"in flight","key":"in flight","spec":{"type":"job","job_action":"endless","default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"done_through":1893499200094372,"claim":{"run":{"key":"b8ec09d3e183-12-8","scheduled_at":1893499200094372,"due":1893499200094372},"token":"b8ec09d3e183-12-8","node":12,"node_name":"writer","started":1893499200107391},"last_start":1893499200107391,"state":"RUNNING","lane":"endless\n\n\n\n"}');
INSERT INTO asched.job VALUES (50, 'drifting', 'SCHEDULED', 'note


gpu
', DEFAULT, 3, 1893585600000000, NULL, 1893499200107391, '{"id":50,"name":"drifting","key":"drifting","spec":{"type":"job","job_action":"note","repeat_interval":"SYSDATE + 1","default_zone":"Europe/Berlin","credential_name":"smtp","destination_name":"gpu"},"created":1893499200094372,"salt":203323916673411,"next_at":1893585600000000,"done_through":1893499200107391,"runs_used":1,"run_count":1,"last_start":1893499200121981,"last_duration":780,"last_success":1893499200121981,"due":1893585600000000,"lane":"note\n\n\ngpu\n","clock_mark":1893499200107391}');
INSERT INTO asched.job VALUES (51, 'retrying', 'RETRY SCHEDULED', 'charge



', DEFAULT, 3, 1893502800128263, NULL, NULL, '{"id":51,"name":"retrying","key":"retrying","spec":{"type":"job","job_action":"charge","arguments":"[{\"number\":7,\"total\":\"19.90\",\"placed\":\"2030-01-01T12:00:00Z\"}]","restart_on_failure":{"times":3,"delay":3600000000,"factor":2.0},"timeout":3600000000,"default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"done_through":1893499200094372,"retry":{"key":"b8ec09d3e183-12-5","scheduled_at":1893499200094372,"due":1893502800128263,"attempt":2,"retries":1},"last_start":1893499200122025,"last_duration":784,"last_error":"JobError: the card was declined","last_code":20001,"state":"RETRY SCHEDULED","due":1893502800128263,"lane":"charge\n\n\n\n"}');
INSERT INTO asched.job VALUES (52, 'broken', 'BROKEN', 'charge



', DEFAULT, 3, NULL, NULL, 1893499200094372, '{"id":52,"name":"broken","key":"broken","spec":{"type":"job","job_action":"charge","arguments":"[{\"number\":7,\"total\":\"19.90\",\"placed\":\"2030-01-01T12:00:00Z\"}]","repeat_interval":86400000000,"max_failures":1,"default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"status":"BROKEN","next_at":1893585600094372,"done_through":1893499200094372,"runs_used":1,"run_count":1,"failure_count":1,"total_failures":1,"last_start":1893499200122058,"last_duration":1079,"last_error":"JobError: the card was declined","last_code":20001,"state":"BROKEN","lane":"charge\n\n\n\n","clock_mark":1893499200094372}');
INSERT INTO asched.job VALUES (56, 'half done', 'RUNNING', '



', DEFAULT, 0, NULL, 0, NULL, '{"id":56,"name":"half done","key":"half done","spec":{"type":"job","job_action":"load","default_zone":"Europe/Berlin","written":{"type":"job","job_action":"load","default_zone":"Europe/Berlin"},"uses":["load","inner"],"is_chain":true},"created":1893499200094372,"salt":203323916673411,"done_through":1893499200094372,"progress":{"owner":"b8ec09d3e183-12-2","digest":"a90fce19ef5101ad41275cb3c5809227","chain":"load","states":"SRRN"},"claim":{"run":{"key":"b8ec09d3e183-12-2","scheduled_at":1893499200094372,"due":1893499200094372},"token":"b8ec09d3e183-12-2","node":0,"node_name":"writer","started":1893499200107391},"last_start":1893499200107391,"state":"RUNNING","lane":"\n\n\n\n","priority":0}');
INSERT INTO asched.job VALUES (57, 'paused', 'RUNNING', '



', DEFAULT, 0, NULL, 0, NULL, '{"id":57,"name":"paused","key":"paused","spec":{"type":"job","job_action":"ruled","default_zone":"Europe/Berlin","written":{"type":"job","job_action":"ruled","default_zone":"Europe/Berlin"},"uses":["ruled"],"is_chain":true},"created":1893499200094372,"salt":203323916673411,"done_through":1893499200094372,"progress":{"owner":"b8ec09d3e183-12-3","digest":"503fd42f0a135716067acdb322afd188","chain":"ruled","states":"SB"},"claim":{"run":{"key":"b8ec09d3e183-12-3","scheduled_at":1893499200094372,"due":1893499200094372},"token":"b8ec09d3e183-12-3","node":0,"node_name":"writer","started":1893499200107391},"last_start":1893499200107391,"state":"RUNNING","lane":"\n\n\n\n","priority":0}');
INSERT INTO asched.job VALUES (55, 'at most once', 'RUNNING', 'endless



', DEFAULT, 3, NULL, 12, NULL, '{"id":55,"name":"at most once","key":"at most once","spec":{"type":"job","job_action":"endless","restart_on_recovery":false,"default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"done_through":1893499200094372,"claim":{"run":{"key":"b8ec09d3e183-12-9","scheduled_at":1893499200094372,"due":1893499200094372},"token":"b8ec09d3e183-12-9","node":12,"node_name":"writer","started":1893499200107391},"last_start":1893499200107391,"state":"RUNNING","lane":"endless\n\n\n\n"}');
INSERT INTO asched.job VALUES (53, 'failed', 'FAILED', 'charge



', DEFAULT, 3, NULL, NULL, NULL, '{"id":53,"name":"failed","key":"failed","spec":{"type":"job","job_action":"charge","arguments":"{\"order\":{\"number\":7,\"total\":\"19.90\",\"placed\":\"2030-01-01T12:00:00Z\"}}","default_zone":"Europe/Berlin"},"created":1893499200094372,"salt":203323916673411,"status":"FAILED","done_through":1893499200094372,"runs_used":1,"run_count":1,"failure_count":1,"total_failures":1,"last_start":1893499200122068,"last_duration":1152,"last_error":"JobError: the card was declined","last_code":20001,"state":"FAILED","lane":"charge\n\n\n\n"}');
INSERT INTO asched.job VALUES (63, 'half done
approval', NULL, '



', DEFAULT, 0, NULL, 0, NULL, '{"id":63,"name":"half done","key":"half done\napproval","spec":{"type":"job","auto_drop":false,"default_zone":"Europe/Berlin","event":"approved"},"created":1893499200132413,"done_through":1893499200132413,"step":{"parent":"half done","index":2,"path":"approval","root_key":"half done","root_id":56,"root_declared":false,"owner":"b8ec09d3e183-12-2","digest":"a90fce19ef5101ad41275cb3c5809227"},"claim":{"run":{"key":"b8ec09d3e183-12-13","scheduled_at":1893499200132413,"due":1893499200132413},"token":"b8ec09d3e183-12-13","node":0,"node_name":"writer","started":1893499200132413},"last_start":1893499200132413,"state":"RUNNING","lane":"\n\n\n\n","priority":0}');
INSERT INTO asched.job VALUES (62, 'half done
nested', NULL, '



', DEFAULT, 0, NULL, 0, NULL, '{"id":62,"name":"half done","key":"half done\nnested","spec":{"type":"job","job_action":"inner","auto_drop":false,"default_zone":"Europe/Berlin","is_chain":true},"created":1893499200132413,"done_through":1893499200132413,"step":{"parent":"half done","index":1,"path":"nested","root_key":"half done","root_id":56,"root_declared":false,"owner":"b8ec09d3e183-12-2","digest":"a90fce19ef5101ad41275cb3c5809227"},"progress":{"owner":"b8ec09d3e183-12-2","digest":"a90fce19ef5101ad41275cb3c5809227","chain":"inner","states":"SR"},"claim":{"run":{"key":"b8ec09d3e183-12-12","scheduled_at":1893499200132413,"due":1893499200132413},"token":"b8ec09d3e183-12-12","node":0,"node_name":"writer","started":1893499200132413},"last_start":1893499200132413,"state":"RUNNING","lane":"\n\n\n\n","priority":0}');
INSERT INTO asched.job VALUES (65, 'half done
nested
slow', NULL, 'endless



', DEFAULT, 3, NULL, 12, NULL, '{"id":65,"name":"half done","key":"half done\nnested\nslow","spec":{"type":"job","job_action":"endless","auto_drop":false,"default_zone":"Europe/Berlin"},"created":1893499200144650,"done_through":1893499200144650,"step":{"parent":"half done\nnested","index":1,"path":"nested.slow","root_key":"half done","root_id":56,"root_declared":false,"owner":"b8ec09d3e183-12-2","digest":"a90fce19ef5101ad41275cb3c5809227"},"claim":{"run":{"key":"b8ec09d3e183-12-15","scheduled_at":1893499200144650,"due":1893499200144650},"token":"b8ec09d3e183-12-15","node":12,"node_name":"writer","started":1893499200144650},"last_start":1893499200144650,"state":"RUNNING","lane":"endless\n\n\n\n"}');


--
-- Data for Name: lease; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.lease VALUES (12, 'writer', 30000000, 1, 1798690464470543);


--
-- Data for Name: meta; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.meta VALUES ('format', 1);
INSERT INTO asched.meta VALUES ('identity', 813062280489377);


--
-- Data for Name: node; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.node VALUES (12, '{"id":12,"name":"writer","executes":true,"tasks":["charge","old_note","note","endless","summarize","ship"],"declares":{"ship":{"name":"ship","spec":{"type":"job","job_action":"ship","default_zone":"Europe/Berlin","event":"paid"}},"holidays":{"name":"holidays","spec":{"type":"schedule","repeat_interval":"FREQ=YEARLY;BYDATE=0102","default_zone":"Europe/Berlin"}},"night":{"name":"night","spec":{"type":"window","repeat_interval":"FREQ=DAILY;BYHOUR=1;BYMINUTE=0;BYSECOND=0","duration":7200000000,"default_zone":"Europe/Berlin"}},"pair":{"name":"pair","spec":{"type":"class","max_concurrency":2,"log_history":7776000000000,"blackout":"night"}},"greet":{"name":"greet","spec":{"type":"program","program_action":"note","arguments":"{\"text\":\"hello\"}"}},"inner":{"name":"inner","spec":{"type":"chain","steps":[{"name":"quick","action":"note","arguments":"[\"inner\"]"},{"name":"slow","action":"endless","after":["quick"]}]}},"load":{"name":"load","spec":{"type":"chain","steps":[{"name":"extract","action":"note","arguments":"[\"rows\"]"},{"name":"nested","action":"inner","after":["extract"]},{"name":"approval","after":["extract"],"event":"approved"},{"name":"report","action":"summarize","after":["nested","approval"]}]}},"daily":{"name":"daily","spec":{"type":"job","repeat_interval":"FREQ=DAILY;BYHOUR=9;BYMINUTE=0;BYSECOND=0;EXCLUDE=holidays","default_zone":"Europe/Berlin","program_name":"greet"}},"hourly":{"name":"hourly","spec":{"type":"job","job_action":"note","repeat_interval":3600000000,"start_date":1893499200000000,"max_runs":5,"default_zone":"Europe/Berlin","job_class":"pair"}}},"labels":["gpu"]}');


--
-- Data for Name: part; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (1, 'plan b8ec09d3e183-12-2', NULL, '{"owner":"plan b8ec09d3e183-12-2","name":"","data":"{\"inner\":{\"type\":\"chain\",\"steps\":[{\"name\":\"quick\",\"action\":\"note\",\"arguments\":\"[\\\"inner\\\"]\"},{\"name\":\"slow\",\"action\":\"endless\",\"after\":[\"quick\"]}]},\"load\":{\"type\":\"chain\",\"steps\":[{\"name\":\"extract\",\"action\":\"note\",\"arguments\":\"[\\\"rows\\\"]\"},{\"name\":\"nested\",\"action\":\"inner\",\"after\":[\"extract\"],\"is_chain\":true},{\"name\":\"approval\",\"after\":[\"extract\"],\"event\":\"approved\"},{\"name\":\"report\",\"action\":\"summarize\",\"after\":[\"nested\",\"approval\"]}]}}"}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (2, 'plan b8ec09d3e183-12-3', NULL, '{"owner":"plan b8ec09d3e183-12-3","name":"","data":"{\"ruled\":{\"type\":\"chain\",\"steps\":[{\"name\":\"a\",\"action\":\"note\"},{\"name\":\"b\",\"action\":\"note\",\"pause_before\":true}],\"rules\":[{\"condition\":\"TRUE\",\"action\":\"START a\"},{\"condition\":\"a SUCCEEDED\",\"action\":\"START b\"},{\"condition\":\"b COMPLETED\",\"action\":\"END\"}]}}"}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (3, 'b8ec09d3e183-12-2', NULL, '{"owner":"b8ec09d3e183-12-2","name":"extract","data":"\"rows\""}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (4, 'b8ec09d3e183-12-3', NULL, '{"owner":"b8ec09d3e183-12-3","name":"a","data":"\"\""}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (5, 'events 19', 1893499200133857, '{"owner":"events 19","name":"","data":"{\"name\":\"paid\",\"at\":1893499200133857,\"payload\":\"{\\\"order\\\":1}\"}","at":1893499200133857}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (6, 'events 19', 1893499200140351, '{"owner":"events 19","name":"","data":"{\"name\":\"paid\",\"at\":1893499200140351,\"payload\":\"{\\\"order\\\":2}\"}","at":1893499200140351}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (7, 'events 19', 1893499200143697, '{"owner":"events 19","name":"","data":"{\"name\":\"paid\",\"at\":1893499200143697,\"payload\":\"{\\\"order\\\":3}\"}","at":1893499200143697}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (8, 'b8ec09d3e183-12-2', NULL, '{"owner":"b8ec09d3e183-12-2","name":"nested.quick","data":"\"inner\""}');
INSERT INTO asched.part OVERRIDING SYSTEM VALUE VALUES (9, 'events 19', 1893499200145919, '{"owner":"events 19","name":"","data":"{\"name\":\"paid\",\"at\":1893499200145919,\"payload\":\"{\\\"order\\\":4}\"}","at":1893499200145919}');


--
-- Data for Name: task; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.task VALUES ('old_note', 'old_note');
INSERT INTO asched.task VALUES ('note', 'note');
INSERT INTO asched.task VALUES ('endless', 'endless');
INSERT INTO asched.task VALUES ('charge', 'charge');
INSERT INTO asched.task VALUES ('summarize', 'summarize');
INSERT INTO asched.task VALUES ('ship', 'ship');


--
-- Data for Name: use; Type: TABLE DATA; Schema: asched; Owner: -
--

INSERT INTO asched.use VALUES ('night', 'pair');
INSERT INTO asched.use VALUES ('inner', 'load');
INSERT INTO asched.use VALUES ('
paid', 'ship');
INSERT INTO asched.use VALUES ('holidays', 'daily');
INSERT INTO asched.use VALUES ('greet', 'daily');
INSERT INTO asched.use VALUES ('pair', 'hourly');
INSERT INTO asched.use VALUES ('night', 'hourly');
INSERT INTO asched.use VALUES ('mondays', 'weekly');
INSERT INTO asched.use VALUES ('farewell', 'weekly');
INSERT INTO asched.use VALUES ('solo', 'weekly');
INSERT INTO asched.use VALUES ('night', 'in the night');
INSERT INTO asched.use VALUES ('load', 'half done');
INSERT INTO asched.use VALUES ('inner', 'half done');
INSERT INTO asched.use VALUES ('ruled', 'paused');
INSERT INTO asched.use VALUES ('
approved', 'half done
approval');


--
-- Name: history_id_seq; Type: SEQUENCE SET; Schema: asched; Owner: -
--

SELECT pg_catalog.setval('asched.history_id_seq', 11, true);


--
-- Name: part_id_seq; Type: SEQUENCE SET; Schema: asched; Owner: -
--

SELECT pg_catalog.setval('asched.part_id_seq', 9, true);


--
-- Name: serial; Type: SEQUENCE SET; Schema: asched; Owner: -
--

SELECT pg_catalog.setval('asched.serial', 65, true);


--
-- Name: definition definition_key_key; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.definition
    ADD CONSTRAINT definition_key_key UNIQUE (key);


--
-- Name: definition definition_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.definition
    ADD CONSTRAINT definition_pkey PRIMARY KEY (id);


--
-- Name: history history_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);


--
-- Name: job job_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);


--
-- Name: lease lease_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (node);


--
-- Name: meta meta_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (name);


--
-- Name: node node_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.node
    ADD CONSTRAINT node_pkey PRIMARY KEY (id);


--
-- Name: part part_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.part
    ADD CONSTRAINT part_pkey PRIMARY KEY (id);


--
-- Name: task task_pkey; Type: CONSTRAINT; Schema: asched; Owner: -
--

ALTER TABLE ONLY asched.task
    ADD CONSTRAINT task_pkey PRIMARY KEY (key);


--
-- Name: history_age; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX history_age ON asched.history USING btree (class, at);


--
-- Name: history_of_job; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX history_of_job ON asched.history USING btree (key, id);


--
-- Name: job_claimed; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX job_claimed ON asched.job USING btree (node) WHERE (node IS NOT NULL);


--
-- Name: job_in_lane; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX job_in_lane ON asched.job USING btree (lane_id, priority, due, id) WHERE (due IS NOT NULL);


--
-- Name: job_in_line; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX job_in_line ON asched.job USING btree (priority, due, id) WHERE (due IS NOT NULL);


--
-- Name: job_key; Type: INDEX; Schema: asched; Owner: -
--

CREATE UNIQUE INDEX job_key ON asched.job USING btree (asched.short(key));


--
-- Name: job_marked; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX job_marked ON asched.job USING btree (clock_mark) WHERE (clock_mark IS NOT NULL);


--
-- Name: part_age; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX part_age ON asched.part USING btree (at) WHERE (at IS NOT NULL);


--
-- Name: part_of_owner; Type: INDEX; Schema: asched; Owner: -
--

CREATE INDEX part_of_owner ON asched.part USING btree (owner, id);


--
-- Name: use_pair; Type: INDEX; Schema: asched; Owner: -
--

CREATE UNIQUE INDEX use_pair ON asched.use USING btree (used, asched.short(used_by));


--
-- PostgreSQL database dump complete
--


