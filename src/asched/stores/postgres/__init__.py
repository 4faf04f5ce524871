"""The PostgreSQL store: the schema `asched` of one database, which any number of machines may share."""

from asched.errors import needing

with needing("postgres"):
    import asyncpg  # noqa: F401
