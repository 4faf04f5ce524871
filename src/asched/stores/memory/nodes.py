"""The memory store's nodes, leases and task names."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from asched.core.rows import JobSpec, Lease, NodeRow
from asched.stores.memory.undo import Undoable
from asched.stores.protocol import Lock


class NodeTables(Undoable):
    def __init__(self) -> None:
        super().__init__()
        self._tasks: dict[str, str] = {}
        self._task_defaults: dict[str, JobSpec] = {}
        self._nodes: dict[int, NodeRow] = {}
        self._leases: dict[int, Lease] = {}
        self._node_changes = 0

    async def lock_membership(self) -> None:
        """There is one write at a time."""

    async def lock_node(self, node: int, lock: Lock) -> None:
        """There is one write at a time."""

    async def task_names(self) -> dict[str, str]:
        return dict(self._tasks)

    async def add_task_names(self, names: Mapping[str, str]) -> None:
        self._set("_tasks", {**names, **self._tasks})

    async def task_defaults(self, keys: Collection[str]) -> dict[str, JobSpec]:
        return {key: self._task_defaults[key] for key in keys if key in self._task_defaults}

    async def put_task_defaults(self, defaults: Mapping[str, JobSpec | None]) -> None:
        for key, each in defaults.items():
            self._put(self._task_defaults, key, each)

    async def nodes(self) -> list[NodeRow]:
        return [self._nodes[number] for number in sorted(self._nodes)]

    async def put_node(self, node: NodeRow, lease: Lease) -> None:
        self._put(self._nodes, node.id, node)
        self._put(self._leases, node.id, self._leases.get(node.id, lease))
        self._set("_node_changes", self._node_changes + 1)

    async def remove_node(self, node: int) -> None:
        self._put(self._nodes, node, None)
        self._put(self._leases, node, None)
        self._set("_node_changes", self._node_changes + 1)

    async def heartbeat(self, node: int, at: int | None) -> None:
        if node in self._leases:
            await self.update_lease(node, heartbeats=self._leases[node].heartbeats + 1, renewed_at=at)

    async def update_lease(self, node: int, **fields: int | None) -> None:
        if node in self._leases:
            self._put(self._leases, node, replace(self._leases[node], **fields))
