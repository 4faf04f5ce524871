"""The jobs that the model test draws, each as the fields of a `model.Job`. Time is in milliseconds."""

from hypothesis import strategies as st
from model_windows import Window


def seconds(*choices):
    return st.sampled_from([None if each is None else each * 1000 for each in choices])


LIMITS = st.sampled_from([None, 1, 2, 3])
TAKES = seconds(0, 0, 20, 150)
# How a task's attempts end, if they fail or ask for time. The longer delays reach one or several occurrences.
MANNERS = st.fixed_dictionaries(
    {
        "error": st.sampled_from(["OSError", "final JobError", "RuntimeError", "OSError"]),
        "postpones": st.sampled_from([(), (1,), (), (2,), (), (1, 2, 4)]),
        "delay": st.sampled_from([30_000, 130_000, 0, 400, 60_000, 250_000]),
    }
)
PICKY_DEFAULTS = {"timeout": 55_000, "retries": 1, "retry_delay": 15_000}


@st.composite
def with_a_task(draw, shapes):
    shape = draw(shapes) | draw(MANNERS)
    if draw(st.integers(0, 2)) < 2:
        return shape
    # A timeout of None is one that is left out. A job's own Retry wins, even one that allows no retry.
    inherited = {"timeout": PICKY_DEFAULTS["timeout"]} if shape["timeout"] is None else {}
    if draw(st.booleans()):
        inherited |= {name: PICKY_DEFAULTS[name] for name in ("retries", "retry_delay")}
    return shape | inherited | {"task": "picky", "inherits": tuple(inherited)}


JOBS = st.fixed_dictionaries(
    {
        "start": seconds(0, -30, -500, 90),
        "every": seconds(60, 100, None),
        "end": seconds(None, None, None, 0, 300, 900),
        "max_failures": LIMITS,
        "max_runs": st.sampled_from([None, None, 2, 5]),
        "retries": st.sampled_from([0, 0, 2]),
        "retry_delay": seconds(10, 40),
        "backoff": seconds(None, None, 25),
        "catch_up": st.booleans(),
        "limit": seconds(None, None, 35),
        "timeout": seconds(None, None, 45),
        "recover": st.booleans(),
        "priority": st.integers(2, 4),
        "auto_drop": st.booleans(),
        "fails": st.sampled_from([True, True, False]),
        "takes": TAKES,
    }
)
PLAIN = with_a_task(JOBS)

# They open at times when jobs fall due. They close off every grid, so that a closing never ties with the end of a run.
SHORT = Window("short", start=-20_000, every=120_000, lasts=50_101)
LONG = Window("long", start=60_000, every=400_000, lasts=170_307)
WINDOWS = st.sampled_from([SHORT, LONG])
OWN_EVENTS = ["order", "refund"]
WITH_A_REASON = ["job_failed", "job_broken", "job_missed"]
JOB_EVENTS = [*WITH_A_REASON, "job_started", "job_succeeded", "job_stopped", "job_completed"]


def handlers(events):
    """Of a handler's dates and `failure_backoff` the docs say nothing, so those are left out."""
    unset = {"start": 0, "every": None, "end": None, "backoff": None}
    return st.builds(lambda shape, event: shape | unset | {"event": event}, PLAIN, st.sampled_from(events))


@st.composite
def window_jobs(draw):
    window = draw(WINDOWS)
    shape = draw(PLAIN) | {"window": window, "every": window.every, "end": None}
    # Most of these runs last long enough to meet the closing of their window.
    return shape | {
        "stop_on_close": draw(st.sampled_from([True, False, True])),
        "takes": draw(seconds(150, 20, 150, 0)),
    }


TASK_STEPS = st.fixed_dictionaries(
    {
        "takes": seconds(20, 0, 5, 150),
        "fails": st.sampled_from([False, False, True]),
        "timeout": seconds(None, None, 45),
        "retries": st.integers(0, 1),
        "retry_delay": seconds(10),
    }
)


@st.composite
def chains(draw):
    shape = draw(st.one_of(PLAIN, PLAIN, window_jobs(), handlers(OWN_EVENTS)))
    steps = []
    for name in "abcd"[: draw(st.integers(2, 4))]:
        step = {"name": name, "after": [each["name"] for each in steps if draw(st.booleans())]}
        if draw(st.integers(0, 4)) == 4:
            step |= {"event": draw(st.sampled_from(OWN_EVENTS)), "timeout": draw(st.sampled_from([None, 80_011]))}
        else:
            step |= draw(with_a_task(TASK_STEPS))
        steps.append(step)
    # A chain's timeout is off every grid too, so that it never ties with the end of a step.
    return shape | {"steps": steps, "inherits": (), "timeout": draw(st.sampled_from([None, None, 25_023, 170_023]))}


def with_blackouts(shapes):
    blackouts = st.sampled_from([None, SHORT, LONG, None])
    return st.builds(lambda shape, blackout: shape | {"blackout": blackout}, shapes, blackouts)


HANDLERS = with_blackouts(handlers(OWN_EVENTS) | handlers(JOB_EVENTS))
WINDOW_JOBS = with_blackouts(window_jobs())
CHAINS = with_blackouts(chains())
MIXED = st.one_of(HANDLERS, WINDOW_JOBS, CHAINS, with_blackouts(PLAIN))
