"""Metrics, traces and the fields of log records. A simulation calls no observer, so these run in real time."""

import asyncio
import logging

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry, generate_latest
from support import DAY, Work, soon

from asched import Chain, JobClass, Observer, Scheduler, Step, current_run, metrics, otel


async def test_metrics_have_bounded_labels(store):
    s, registry = Scheduler(store), CollectorRegistry()
    Work(s), Work(s, "bad", error="no")
    metrics.instrument(s, registry)
    async with s:
        await s.submit("work", delay=DAY)
        for action in ("work", "WORK", "bad"):
            await s.wait_job(await s.submit(action))
    async with s, asyncio.timeout(30):
        while not registry.get_sample_value("asched_jobs", {"state": "FAILED"}):
            await asyncio.sleep(0.01)
    lines = generate_latest(registry).decode()
    assert set(lines.splitlines()) >= {
        'asched_runs_total{status="SUCCEEDED",task="work"} 2.0',
        'asched_runs_total{status="FAILED",task="bad"} 1.0',
        'asched_run_lateness_seconds_count{task="work"} 2.0',
        'asched_run_duration_seconds_count{task="bad"} 1.0',
        'asched_jobs{state="SCHEDULED"} 1.0',
        "asched_store_up 1.0",
    }
    assert "JOB$" not in lines


async def test_metrics_have_the_waiting_jobs_and_the_oldest_wait_of_each_class(store):
    s, registry = Scheduler(store), CollectorRegistry()
    Work(s)
    metrics.instrument(s, registry)
    async with s:
        await s.create(JobClass("crm"), JobClass("idle"))
        await s.pause("crm")
        await s.submit_batch(["work"] * 3, job_class="crm", limit_key=1, start_date=s.now() - DAY)

    def value(name, job_class):
        return registry.get_sample_value(f"asched_class_{name}", {"job_class": job_class})

    async with s:
        await soon(lambda: value("waiting", "crm"))
    assert [value(name, "crm") for name in ("waiting", "paused")] == [3, 1]
    assert value("oldest_wait_seconds", "crm") >= DAY.total_seconds()
    assert [value(name, "idle") for name in ("waiting", "oldest_wait_seconds", "paused")] == [0, 0, 0]


async def test_a_span_for_each_run_is_linked_to_the_code_that_submitted_it(store):
    s, provider = Scheduler(store, credentials={"key": "open sesame"}), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exported := InMemorySpanExporter()))
    otel.instrument(s, provider)
    tracer = provider.get_tracer("test")

    @s.task
    def careless():
        tracer.start_span("query").end()
        raise OSError(current_run().credential)

    s.declare(Chain("c", [Step("a", careless)]))
    async with s:
        with tracer.start_as_current_span("request"):
            name = await s.submit("c", credential_name="key")
        await s.wait_job(name)
    spans = {span.name: span for span in exported.get_finished_spans()}
    run = spans["careless"]
    assert ([link.context.span_id for link in run.links], run.parent) == ([spans["request"].context.span_id], None)
    assert spans["query"].parent.span_id == run.context.span_id
    assert (run.attributes["asched.job"], run.attributes["asched.step"]) == (name, "a")
    assert run.status.description == "OSError: ***"


async def test_an_observer_that_fails_harms_no_run_and_log_records_have_fields(caplog):
    class Clumsy(Observer):
        origin = began = ended = watch = None

    caplog.set_level(logging.INFO)
    s = Scheduler(":memory:")
    Work(s), s.observe(Clumsy())
    async with s:
        run = await s.wait_job(await s.submit("work", name="j"))
    [record] = [each for each in caplog.records if each.levelname == "INFO"]
    assert (record.asched_job, record.asched_status, record.asched_run_key) == ("j", "SUCCEEDED", run.run_key)
    assert caplog.text.count("An observer has failed") == 4
