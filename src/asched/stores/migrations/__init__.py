"""Opens the stores that earlier releases wrote.

`format_1` converts their rows. A store that is opened for writing is migrated with that, and one that is only read is
shown through it, by `old_store`. The tables are moved about by each store's own `migration` module.
"""
