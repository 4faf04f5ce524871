"""A run's copy of its chain, and the plans that are read from it."""

from functools import lru_cache
from hashlib import blake2b

from msgspec import json

from asched.base.names import key_of
from asched.core.chains.plan import Plan, plans_from
from asched.core.rows import ChainCopy, ChainRun, Claim, JobRow, JobSpec
from asched.operations.library import library_for
from asched.operations.unit_of_work import UnitOfWork
from asched.stores.protocol import Lock, Transaction


@lru_cache(maxsize=256)
def _plans_with(digest: str) -> dict[str, Plan]:
    """A place in the cache, which its first user fills. It goes by the copy's digest, so it is never out of date."""
    return {}


async def plan_of(tx: Transaction, run_id: str, digest: str, chain: str) -> Plan:
    plans = _plans_with(digest)
    if not plans:
        plans.update(plans_from((await tx.chain_copy(run_id)).chains))
    return plans[chain]


async def plan_of_run(tx: Transaction, run: ChainRun) -> Plan:
    return await plan_of(tx, run.id, run.digest, run.chain)


async def copy_chain(work: UnitOfWork, job: JobRow, claim: Claim) -> tuple[str, Plan]:
    """Stores the copy that the job's run will go by. Gives its digest, and the plan of the outermost chain."""
    name = job.spec.job_action
    library = await library_for(work, [JobSpec(name)], lock=Lock.NONE)
    text = json.encode(library.chains(name, to_run=True)).decode()
    digest = blake2b(text.encode(), digest_size=16).hexdigest()
    plans = _plans_with(digest)
    if not plans:
        plans.update(plans_from(text))
    plan = plans[key_of(name)]
    for step in job.start_steps or ():
        plan.find(step)
    await work.tx.add_chain_copy(ChainCopy(claim.token, text, claim.run.event))
    return digest, plan
