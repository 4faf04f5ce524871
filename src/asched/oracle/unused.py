"""Oracle's attributes that asched has no use for. Export tools spell them out for every job."""

from collections.abc import Collection
from typing import NamedTuple

from asched.errors import InvalidValueError, brief
from asched.oracle import values
from asched.oracle.error_codes import UNKNOWN_ATTRIBUTE


class _Refusal(NamedTuple):
    defaults: Collection[str]
    """The values beside NULL that change nothing, in upper case."""
    cure: str


# No value of these changes when or whether a job runs.
_HARMLESS = {
    "logging_level": "every run is logged",
    "store_output": "every run's output is kept",
    "raise_events": "every event is raised",
    "nls_env": "a job has no session of Oracle's",
    "instance_stickiness": "any node may run a job",
    "job_weight": "a job takes one slot",
    "follow_default_timezone": "a job keeps its zone",
    "allow_runs_in_restricted_mode": "there is no restricted mode",
    "no_parse": "an action is not parsed",
}
_ON_ONE_NODE = "To keep a job on some nodes, give it a destination_name and them that label."
_NO_RESOURCE_MANAGER = "There is no resource manager; a class has max_concurrency."
_ONLY_AT_DEFAULT = {
    "instance_id": _Refusal((), _ON_ONE_NODE),
    "instance": _Refusal(("0",), _ON_ONE_NODE),
    "service": _Refusal((), _ON_ONE_NODE),
    "database_role": _Refusal(("PRIMARY",), _ON_ONE_NODE),
    "destination": _Refusal((), _ON_ONE_NODE),
    "parallel_instances": _Refusal(("FALSE",), "A job never overlaps itself; events wait their turn."),
    "detached": _Refusal(("FALSE",), "A run ends when its task returns."),
    "system": _Refusal(("FALSE",), "Leave it out."),
    "connect_credential_name": _Refusal((), "Give the Sql task a database."),
    "resource_consumer_group": _Refusal(("DEFAULT_CONSUMER_GROUP",), _NO_RESOURCE_MANAGER),
    "resource_plan": _Refusal((), _NO_RESOURCE_MANAGER),
    "window_priority": _Refusal(("LOW",), "Any number of windows may be open."),
}
UNUSED = frozenset([*_HARMLESS, *_ONLY_AT_DEFAULT])


def why_harmless(attribute: str, value: object) -> str:
    """For one of `UNUSED`. Refuses a value that would change something."""
    if attribute in _HARMLESS:
        return _HARMLESS[attribute]
    defaults, cure = _ONLY_AT_DEFAULT[attribute]
    if not values.is_null(value) and str(value).strip().upper() not in defaults:
        raise InvalidValueError(
            f"asched has no {attribute}, so it cannot take {brief(value)}. {cure}", code=UNKNOWN_ATTRIBUTE
        )
    return "it is at Oracle's default"


def check_harmless(**attributes: object) -> None:
    for attribute, value in attributes.items():
        why_harmless(attribute, value)
