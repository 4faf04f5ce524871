"""Makes a batch."""

from collections.abc import Sequence

from asched.base.names import key_of
from asched.core.definitions.linking import Library
from asched.core.rows import BatchCounts, BatchItem, BatchRow, Declaration, JobRow, JobSpec
from asched.core.rules.batches import name_in_batch
from asched.errors import AlreadyExistsError
from asched.operations.effects.flush import flush
from asched.operations.library import library_for
from asched.operations.unit_of_work import UnitOfWork

_PREFIX = "BATCH$_"
_PAGE = 1_000


async def submit_batch(
    work: UnitOfWork, given_name: str | None, items: Sequence[Declaration], then: Declaration | None, origin: str | None
) -> str:
    tx = work.tx
    batch_id, name = await _free_name(work, given_name)
    counts, then_name = BatchCounts(name, len(items)), name_in_batch(name, "then")
    then_key = None if then is None else key_of(then_name)
    await tx.save_batches([BatchRow(batch_id, key_of(name), work.now, counts, then_key, None if items else work.now)])

    # Items differ only in their actions and arguments, so one of each action names all that the others do.
    samples = {each.spec.job_action: each.spec for each in items if isinstance(each.spec, JobSpec)}
    library = await library_for(work, [*samples.values(), *([] if then is None else [then.spec])])
    if then is not None:
        await _make_jobs(work, library, {then_name: then}, origin, after_batch=counts)
    item = BatchItem(name)
    for first in range(0, len(items), _PAGE):
        page = {name_in_batch(name, index): each for index, each in enumerate(items[first : first + _PAGE], first)}
        await _make_jobs(work, library, page, origin, item=item)
    return name


async def _free_name(work: UnitOfWork, given: str | None) -> tuple[int, str]:
    while True:
        [batch_id] = await work.tx.serials(1)
        name = given or f"{_PREFIX}{batch_id}"
        if not (taken := await work.tx.batches([key_of(name)])):
            return batch_id, name
        if given is not None:
            raise AlreadyExistsError(
                f"A batch named {taken[key_of(name)].counts.name!r} exists. Choose another name, or leave it out."
            )


async def _make_jobs(
    work: UnitOfWork,
    library: Library,
    jobs: dict[str, Declaration],
    origin: str | None,
    *,
    item: BatchItem | None = None,
    after_batch: BatchCounts | None = None,
) -> None:
    keys = {key_of(name): name for name in jobs}
    if taken := await work.tx.taken_keys(keys):
        raise AlreadyExistsError(
            f"The batch needs the name {keys[min(taken)]!r}, which is taken. Drop that job, or rename the batch."
        )
    for job_id, (key, name) in zip(await work.tx.serials(len(jobs)), keys.items(), strict=True):
        job = jobs[name]
        assert isinstance(job.spec, JobSpec)
        spec = library.link(job.name, job.spec, job.enabled)
        row = JobRow(
            job_id, name, key, work.now, spec, None, work.caller.salt, origin, item=item, after_batch=after_batch
        )
        work.create(row, job.enabled)
    await flush(work)
