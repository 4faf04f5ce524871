"""What an `Sql` task says about transactions, on either database."""

from asched.errors import InvalidValueError

_AFTER_BEGIN = (";", "WORK", "TRANSACTION", "ISOLATION", "READ", "DEFERR", "NOT", "IMMEDIATE", "EXCLUSIVE")


def own_transaction(statement: str, autocommit: bool) -> InvalidValueError:
    how = "commits each statement by itself" if autocommit else "is one transaction already"
    words = statement.upper().split()
    if words[0] == "BEGIN" and len(words) > 1 and not words[1].startswith(_AFTER_BEGIN):
        return InvalidValueError("An Sql task takes no block of PL/SQL. Put it into a procedure, and CALL that.")
    return InvalidValueError(f"An Sql task {how}. Leave out {statement.strip()[:30]}")


def needs_autocommit(error: Exception) -> InvalidValueError:
    cause = str(error).partition("\n")[0]
    return InvalidValueError(
        f"{cause}. An Sql task is one transaction, unless it has autocommit=True (in a jobs file, autocommit = true)."
    )
