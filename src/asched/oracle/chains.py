"""DBMS_SCHEDULER's procedures for chains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import count
from typing import Any, TypeVar

from asched import Chain, InvalidValueError, Job, NotFoundError, Rule, Step
from asched.errors import suggest
from asched.names import key_of
from asched.oracle import values
from asched.oracle.base import Package
from asched.oracle.jobs import event_name
from asched.oracle.numbers import numbered
from asched.oracle.values import identifier, identifiers, is_null

Member = TypeVar("Member", Step, Rule)
_STEP_ATTRIBUTES = ("pause", "pause_before", "skip", "restart_on_failure", "timeout")


def _defined(members: Sequence[Member], new: Member) -> list[Member]:
    """One with the same name is replaced."""
    names = [key_of(each.name or "") for each in members]
    changed, key = list(members), key_of(new.name or "")
    if key in names:
        changed[names.index(key)] = new
    else:
        changed.append(new)
    return changed


def _named(members: Sequence[Member], names: str, what: str) -> Callable[[Member], bool]:
    known = {key_of(each.name): each.name for each in members if each.name}
    for name in (wanted := identifiers(names)):
        if key_of(str(name)) not in known:
            hint = suggest(str(name), known.values()) or f" See chain_{what}s."
            raise NotFoundError(
                f"The chain has no {what} named {name!r}.{hint}", code=27432 if what == "step" else None
            )
    return lambda member: key_of(member.name or "") in map(key_of, wanted)


class Chains(Package):
    @numbered
    async def create_chain(
        self,
        chain_name: str,
        rule_set_name: str | None = None,
        evaluation_interval: timedelta | str | None = None,
        comments: str | None = None,
    ) -> None:
        values.refuse_given(rule_set_name=rule_set_name)
        given = values.read_all(self._scheduler, evaluation_interval=evaluation_interval, comments=comments)
        await self._scheduler.create(Chain(identifier(chain_name), [], rules=[], enabled=False, **given))

    async def _define(self, chain_name: str, step: Step) -> None:
        await self._modify(chain_name, Chain, lambda chain: {"steps": _defined(chain.steps, step)})

    @numbered
    async def define_chain_step(self, chain_name: str, step_name: str, program_name: str) -> None:
        await self._define(chain_name, Step(identifier(step_name), identifier(program_name)))

    @numbered
    async def define_chain_event_step(
        self,
        chain_name: str,
        step_name: str,
        event_schedule_name: str | None = None,
        timeout: timedelta | str | None = None,
        *,
        event_condition: str | None = None,
        queue_spec: str | None = None,
    ) -> None:
        """The step waits for the event that is named like `event_schedule_name`, or like the queue."""
        event, limit = (
            event_name(event_condition, event_schedule_name, queue_spec),
            values.read(self._scheduler, "timeout", timeout),
        )
        await self._define(chain_name, Step(identifier(step_name), event=event, timeout=limit))

    @numbered
    async def define_chain_rule(
        self, chain_name: str, condition: str, action: str, rule_name: str | None = None, comments: str | None = None
    ) -> None:
        def change(chain: Chain) -> Mapping[str, Any]:
            taken = {key_of(rule.name or "") for rule in chain.rules or ()}
            name = identifier(rule_name) or next(n for at in count(1) if key_of(n := f"SCHED_RULE${at}") not in taken)
            return {"rules": _defined(chain.rules or (), Rule(condition, action, name=name, comments=comments or None))}

        await self._modify(chain_name, Chain, change)

    @numbered
    async def alter_chain(
        self, chain_name: str, step_name: str, attribute: str, value: Any = None, char_value: str | None = None
    ) -> None:
        value = char_value if value is None else value
        if (name := str(attribute).strip().lower()) not in _STEP_ATTRIBUTES:
            raise InvalidValueError(
                f"A step has no attribute {attribute!r} to alter. There are {', '.join(_STEP_ATTRIBUTES)}.", code=27469
            )
        changes = values.read_all(self._scheduler, **{name: value})

        def change(chain: Chain) -> Mapping[str, Any]:
            is_meant = _named(chain.steps, step_name, "step")
            return {"steps": [replace(step, **changes) if is_meant(step) else step for step in chain.steps]}

        await self._modify(chain_name, Chain, change)

    @numbered
    async def alter_running_chain(self, job_name: str, step_name: str | None, attribute: str, value: Any) -> None:
        changes = values.read_all(self._scheduler, **{str(attribute).strip().lower(): value})
        job = await self._get(job_name, Job)
        for step in [None] if is_null(step_name) else identifiers(step_name):
            await self._scheduler.alter_running_chain(job.name, step, **changes)

    @numbered
    async def evaluate_running_chain(self, job_name: str) -> None:
        job = await self._get(job_name, Job)
        await self._scheduler.alter_running_chain(job.name, None)

    @numbered
    async def run_chain(
        self,
        chain_name: str,
        start_steps: str | None = None,
        job_name: str | None = None,
        *,
        step_state_list: str | None = None,
    ) -> str:
        values.refuse_given(step_state_list=step_state_list)
        steps = None if is_null(start_steps) else identifiers(start_steps)
        return await self._scheduler.run_chain(identifier(chain_name), steps, identifier(job_name) or None)

    @numbered
    async def drop_chain_rule(self, chain_name: str, rule_name: str, force: bool = False) -> None:
        def change(chain: Chain) -> Mapping[str, Any]:
            is_meant = _named(chain.rules or (), rule_name, "rule")
            return {"rules": [rule for rule in chain.rules or () if not is_meant(rule)]}

        await self._modify(chain_name, Chain, change)

    @numbered
    async def drop_chain_step(self, chain_name: str, step_name: str, force: bool = False) -> None:
        def change(chain: Chain) -> Mapping[str, Any]:
            is_meant = _named(chain.steps, step_name, "step")
            return {"steps": [step for step in chain.steps if not is_meant(step)]}

        await self._modify(chain_name, Chain, change)

    @numbered
    async def drop_chain(self, chain_name: str, force: bool = False) -> None:
        await self._drop(chain_name, Chain, values.flag("force", force))
