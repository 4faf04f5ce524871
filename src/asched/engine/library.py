"""Reads the definitions that others name."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import partial

from asched.core.linking import Library, actions_in, named_in
from asched.core.rows import AnySpec, DefinitionRow
from asched.engine.ledger import Ledger
from asched.engine.tasks import check_call

_SUGGESTIONS = 5


async def library_for(ledger: Ledger, specs: Collection[AnySpec], *, rows: Collection[DefinitionRow] = ()) -> Library:
    """Has `rows`, what they and `specs` name, and what that names."""
    definitions = {row.key: row for row in rows}
    tasks: Mapping[str, str] = ledger.task_names if not rows else await ledger.tx.task_names()
    specs = [*specs, *(row.spec for row in rows)]
    missing: set[str] = set()
    while specs:
        wanted = [keys for spec in specs for keys in named_in(spec)]
        actions = {key for spec in specs for key in actions_in(spec) if key not in tasks}
        if actions and tasks is ledger.task_names:
            tasks = await ledger.tx.task_names()
        wanted += [[key] for key in actions if key not in tasks]
        keys = {key for keys in wanted for key in keys} - definitions.keys()
        found = await ledger.tx.definitions(keys) if keys else {}
        definitions |= found
        missing |= {keys[0] for keys in wanted if definitions.keys().isdisjoint(keys)}
        specs = [row.spec for row in found.values()]
    if missing:  # The message will want near names.
        known = await ledger.tx.keys(0)
        near = {key for each in sorted(missing)[:_SUGGESTIONS] for key in get_close_matches(each, known, _SUGGESTIONS)}
        definitions |= await ledger.tx.definitions(near)
        tasks = await ledger.tx.task_names()
    return Library(definitions, tasks, partial(check_call, ledger.tasks))
