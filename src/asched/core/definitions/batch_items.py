"""Checks what `submit_batch` is given."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from asched.core.definitions.attributes import check_attribute_names
from asched.core.definitions.kinds import Job
from asched.core.definitions.value_types import Action
from asched.core.rules.batches import MAX_ITEMS
from asched.errors import InvalidValueError, brief


def checked_items(calls: object, attributes: Mapping[str, Any]) -> list[Action]:
    check_attribute_names(Job, attributes, given="job_action")
    for name in ("repeat_interval", "schedule_name", "event"):
        if attributes.get(name) is not None:
            raise InvalidValueError(f"{name} would make the items repeat, so the batch could not end. Leave it out.")
    if attributes.get("arguments") is not None:
        raise InvalidValueError("Each item has its own arguments. Write call(task, ...) for each.")
    Job("calls", "task", **attributes)  # So that a wrong value is refused even if there are no calls.
    if isinstance(calls, str | Mapping) or not isinstance(calls, Iterable):
        raise InvalidValueError(f"calls={brief(calls)} is not a list of calls. Pass [call(task, ...), ...].")
    items = list(islice(calls, MAX_ITEMS + 1))
    if len(items) > MAX_ITEMS:
        raise InvalidValueError(f"A batch has up to {MAX_ITEMS:,} items. Split it, or give each item more of the work.")
    for index, item in enumerate(items):
        if isinstance(item, Job):
            raise InvalidValueError(f"calls[{index}] is a Job, and a batch makes its own. Pass call(task, ...).")
    return items
