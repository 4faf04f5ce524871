"""The connections that plain code has."""

import sqlite3
from contextlib import closing, contextmanager

import psycopg
import psycopg2
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session, scoped_session, sessionmaker

KINDS = ["sqlite3", "session sqlite", "scoped sqlite", "psycopg", "session psycopg", "connection psycopg"]


@contextmanager
def connect(kind, address):
    """Gives the connection, and a function that runs a statement on it."""
    if " " not in kind:
        module = {"sqlite3": sqlite3, "psycopg": psycopg, "psycopg2": psycopg2}[kind]
        with closing(module.connect(address)) as db:
            yield db, lambda statement: db.cursor().execute(statement)
        return
    wrapper, driver = kind.split()
    engine = create_engine(f"sqlite:///{address}" if driver == "sqlite" else address.replace("://", f"+{driver}://"))
    makers = {
        "session": Session,
        "scoped": lambda engine: scoped_session(sessionmaker(engine)),
        "connection": type(engine).connect,
    }
    with closing(makers[wrapper](engine)) as db:
        yield db, lambda statement: db.execute(text(statement))
    engine.dispose()
