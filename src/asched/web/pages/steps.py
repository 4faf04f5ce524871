"""The part of a job's page that shows its chain, or one that is nested in it."""

from typing import NamedTuple

from asched import Chain, JobInfo
from asched.base.names import key_of
from asched.ui.steps import StepLine, failed_steps, steps_of
from asched.web import paging
from asched.web.graph import Graph, graph
from asched.web.visit import Visit

_STEPS_A_PAGE = 200


class ChainView(NamedTuple):
    within: list[str]
    """The steps that lead to this chain from the job's own."""
    is_running: bool
    needing_attention: list[StepLine]
    """At any depth."""
    steps: paging.Paged[StepLine]
    nested: set[str]
    """The paths of those that run a chain."""
    graph: Graph | None


async def chain_view(visit: Visit, job: JobInfo) -> ChainView:
    within = [name for name in visit.text("within").split(".") if name]
    prefix = "".join(f"{name}." for name in within)
    chains, everything = await _chains_by_action(visit), await steps_of(visit.scheduler, job)
    chain = chains.get(key_of(job.program_name or str(job.job_action)))
    for name in within:
        actions = [step.action for step in (chain.steps if chain else ()) if key_of(step.name) == key_of(name)]
        chain = chains.get(key_of(str(actions[0]))) if actions else None
    own = {_last_name(step.path): step for step in everything if _outer(step.path) == key_of(".".join(within))}
    defined = {key_of(step.name): step for step in (chain.steps if chain else ())}
    # A run goes by the chain as it was when the run began.
    if not any(step.can_be_altered for step in own.values()):
        own = {key: StepLine(prefix + step.name, "NOT_STARTED") for key, step in defined.items()} | own
    outer_paths = {_outer(step.path) for step in everything}
    nested = {
        step.path
        for key, step in own.items()
        if key_of(step.path) in outer_paths or (key in defined and key_of(str(defined[key].action)) in chains)
    }
    return ChainView(
        within=within,
        is_running=any(step.can_be_altered for step in everything),
        needing_attention=failed_steps(everything) + [step for step in everything if step.state == "PAUSED"],
        steps=paging.of_list(visit, list(own.values()), _STEPS_A_PAGE),
        nested=nested,
        graph=graph(chain, {key: step.state for key, step in own.items()}) if chain and chain.steps else None,
    )


def _outer(path: str) -> str:
    return key_of(path.rpartition(".")[0])


def _last_name(path: str) -> str:
    return key_of(path.rpartition(".")[2])


async def _chains_by_action(visit: Visit) -> dict[str, Chain]:
    """By their own keys, and by those of the programs that run them."""
    chains = {key_of(chain.name): chain for chain in await visit.scheduler.chains()}
    actions = {key_of(each.name): key_of(str(each.program_action)) for each in await visit.scheduler.programs()}
    return chains | {program: chains[action] for program, action in actions.items() if action in chains}
