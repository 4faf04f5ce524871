"""The operations of a node: joining, claiming, reporting, leaving."""
