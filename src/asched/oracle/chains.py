"""DBMS_SCHEDULER's procedures for chains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import count
from typing import Any, TypeVar

from asched import Chain, InvalidValueError, Job, NotFoundError, Rule, Step
from asched.base.names import key_of
from asched.core.chains.rules import parse_action, parse_condition
from asched.errors import suggest
from asched.oracle import values
from asched.oracle.base import Package
from asched.oracle.error_codes import UNKNOWN_ATTRIBUTE, UNKNOWN_STEP, numbered
from asched.oracle.jobs import event_name
from asched.oracle.overloads import overloaded
from asched.oracle.values import identifier, identifiers, is_null

Member = TypeVar("Member", Step, Rule)
_STEP_ATTRIBUTES = ("pause", "pause_before", "skip", "restart_on_failure", "restart_on_recovery", "timeout")


def _add_or_replace(members: Sequence[Member], new: Member) -> list[Member]:
    """A copy of `members` with `new` in place of the one of the same name, or else at the end."""
    names = [key_of(each.name or "") for each in members]
    key = key_of(new.name or "")
    changed = list(members)
    if key in names:
        changed[names.index(key)] = new
    else:
        changed.append(new)
    return changed


def _matcher(members: Sequence[Member], names: str, what: str) -> Callable[[Member], bool]:
    """A test for whether a step or rule is in the comma list `names`. Refuses a name that no member has."""
    known = {key_of(each.name): each.name for each in members if each.name}
    wanted = identifiers(names)
    for name in wanted:
        if key_of(str(name)) not in known:
            hint = suggest(str(name), known.values()) or f" See chain_{what}s."
            raise NotFoundError(
                f"The chain has no {what} named {name!r}.{hint}", code=UNKNOWN_STEP if what == "step" else None
            )
    return lambda member: key_of(member.name or "") in map(key_of, wanted)


def _steps_named_by(rules: Sequence[Rule]) -> set[str]:
    return {key for rule in rules for key in parse_condition(rule.condition).steps | parse_action(rule.action).steps}


def _unused_rule_name(rules: Sequence[Rule]) -> str:
    taken = {key_of(rule.name or "") for rule in rules}
    candidates = (f"SCHED_RULE${number}" for number in count(1))
    return next(name for name in candidates if key_of(name) not in taken)


class Chains(Package):
    @numbered
    async def create_chain(
        self,
        chain_name: str,
        rule_set_name: str | None = None,
        evaluation_interval: timedelta | str | None = None,
        comments: str | None = None,
        *,
        connection: object = None,
    ) -> None:
        values.refuse_given(rule_set_name=rule_set_name)
        given = values.read_all(self._scheduler, evaluation_interval=evaluation_interval, comments=comments)
        await self._scheduler.create(
            Chain(identifier(chain_name), [], rules=[], enabled=False, **given), connection=connection
        )

    async def _define(self, chain_name: str, step: Step, connection: object) -> None:
        await self._modify(chain_name, Chain, lambda chain: {"steps": _add_or_replace(chain.steps, step)}, connection)

    @numbered
    async def define_chain_step(
        self, chain_name: str, step_name: str, program_name: str, *, connection: object = None
    ) -> None:
        await self._define(chain_name, Step(identifier(step_name), identifier(program_name)), connection)

    @numbered
    @overloaded
    async def define_chain_event_step(
        self,
        chain_name: str,
        step_name: str,
        event_schedule_name: str | None = None,
        timeout: timedelta | str | None = None,
        *,
        event_condition: str | None = None,
        queue_spec: str | None = None,
        connection: object = None,
    ) -> None:
        """The step waits for the event that is named like `event_schedule_name`, or like the queue."""
        event = event_name(event_condition, event_schedule_name, queue_spec)
        limit = values.read(self._scheduler, "timeout", timeout)
        await self._define(chain_name, Step(identifier(step_name), event=event, timeout=limit), connection)

    @numbered
    async def define_chain_rule(
        self,
        chain_name: str,
        condition: str,
        action: str,
        rule_name: str | None = None,
        comments: str | None = None,
        *,
        connection: object = None,
    ) -> None:
        def change(chain: Chain) -> Mapping[str, Any]:
            rules = chain.rules or ()
            name = identifier(rule_name) or _unused_rule_name(rules)
            return {"rules": _add_or_replace(rules, Rule(condition, action, name=name, comments=comments or None))}

        await self._modify(chain_name, Chain, change, connection)

    @numbered
    async def alter_chain(
        self,
        chain_name: str,
        step_name: str,
        attribute: str,
        value: Any = None,
        char_value: str | None = None,
        *,
        connection: object = None,
    ) -> None:
        value = char_value if value is None else value
        name = str(attribute).strip().lower()
        if name not in _STEP_ATTRIBUTES:
            raise InvalidValueError(
                f"A step has no attribute {attribute!r} to alter. There are {', '.join(_STEP_ATTRIBUTES)}.",
                code=UNKNOWN_ATTRIBUTE,
            )
        changes = values.read_all(self._scheduler, **{name: value})

        def change(chain: Chain) -> Mapping[str, Any]:
            is_named = _matcher(chain.steps, step_name, "step")
            return {"steps": [replace(step, **changes) if is_named(step) else step for step in chain.steps]}

        await self._modify(chain_name, Chain, change, connection)

    @numbered
    async def alter_running_chain(
        self, job_name: str, step_name: str | None, attribute: str, value: Any, *, connection: object = None
    ) -> None:
        changes = values.read_all(self._scheduler, **{str(attribute).strip().lower(): value})
        job = await self._get(job_name, Job, connection)
        if is_null(step_name):
            await self._scheduler.alter_running_chain(job.name, None, connection=connection, **changes)
            return
        for step in identifiers(step_name):
            await self._scheduler.alter_running_chain(job.name, step, connection=connection, **changes)

    @numbered
    async def evaluate_running_chain(self, job_name: str, *, connection: object = None) -> None:
        job = await self._get(job_name, Job, connection)
        await self._scheduler.alter_running_chain(job.name, None, connection=connection)

    @numbered
    async def run_chain(
        self,
        chain_name: str,
        start_steps: str | None = None,
        job_name: str | None = None,
        *,
        step_state_list: str | None = None,
        connection: object = None,
    ) -> str:
        values.refuse_given(step_state_list=step_state_list)
        steps = None if is_null(start_steps) else identifiers(start_steps)
        return await self._scheduler.run_chain(
            identifier(chain_name), steps, identifier(job_name) or None, connection=connection
        )

    @numbered
    async def drop_chain_rule(
        self, chain_name: str, rule_name: str, force: bool = False, *, connection: object = None
    ) -> None:
        def change(chain: Chain) -> Mapping[str, Any]:
            is_named = _matcher(chain.rules or (), rule_name, "rule")
            return {"rules": [rule for rule in chain.rules or () if not is_named(rule)]}

        await self._modify(chain_name, Chain, change, connection)

    @numbered
    async def drop_chain_step(
        self, chain_name: str, step_name: str, force: bool = False, *, connection: object = None
    ) -> None:
        """As in Oracle, the chain is disabled if a rule still names the step. A run in flight goes on."""

        def change(chain: Chain) -> Mapping[str, Any]:
            is_named = _matcher(chain.steps, step_name, "step")
            steps = [step for step in chain.steps if not is_named(step)]
            is_whole = _steps_named_by(chain.rules or ()) <= {key_of(step.name) for step in steps}
            return {"steps": steps, "enabled": chain.enabled and is_whole}

        await self._modify(chain_name, Chain, change, connection)

    @numbered
    async def drop_chain(self, chain_name: str, force: bool = False, *, connection: object = None) -> None:
        await self._drop(chain_name, Chain, values.flag("force", force), connection)
