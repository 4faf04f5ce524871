"""The SQLite store: one file, in WAL mode with full sync, that several processes may share."""
