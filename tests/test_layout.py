"""The shape of the source. import-linter checks the layers."""

import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import asched
from asched import Scheduler
from asched.core.definitions.attributes import attributes_of
from asched.core.definitions.kinds import KINDS
from asched.operations import unit_of_work

SOURCE = Path(asched.__file__).parent
ARCHITECTURE = (Path(__file__).parent.parent / "docs/architecture.md").read_text()


def test_no_files_import_each_other_even_by_way_of_others():
    graph = grimp.build_graph("asched", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)  # A cycle raises, and is named.


def test_the_root_holds_only_what_users_import():
    assert {file.stem for file in SOURCE.glob("*.py")} == {"__init__", "__main__", "errors", "metrics", "otel"}


def test_the_map_in_the_docs_has_every_folder():
    folders = {file.parent.relative_to(SOURCE).as_posix() for file in SOURCE.glob("*/*.py")}
    folders |= {file.parent.relative_to(SOURCE).as_posix() for file in SOURCE.glob("*/*/*.py")}
    assert [folder for folder in sorted(folders) if f"`{folder}`" not in ARCHITECTURE] == []


async def test_the_way_from_a_submit_to_the_state_machine(monkeypatch):
    scheduler, calls, transition = Scheduler(":memory:", execute=False), [], unit_of_work.transition

    def noting(*arguments):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.startswith(str(SOURCE)):
            calls.insert(0, frame.f_code.co_name)
            frame = frame.f_back
        return transition(*arguments)

    scheduler.task(print)
    monkeypatch.setattr(unit_of_work, "transition", noting)
    async with scheduler:
        await scheduler.submit(print)
    assert calls == ["submit", "write", "write", "_transact", "submit_unnamed", "create"]


@pytest.mark.parametrize(("spec", "kind"), KINDS.items())
def test_every_attribute_has_a_place_in_its_spec(spec, kind):
    assert set(attributes_of(kind)) - {"enabled"} <= set(spec.__struct_fields__)
