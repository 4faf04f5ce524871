"""What an `Sql` task says about transactions, on either database."""

from asched.errors import InvalidValueError


def own_transaction(statement: str, autocommit: bool) -> InvalidValueError:
    how = "commits each statement by itself" if autocommit else "is one transaction already"
    return InvalidValueError(f"An Sql task {how}. Leave out {statement.strip()[:30]}")


def needs_autocommit(error: Exception) -> InvalidValueError:
    cause = str(error).partition("\n")[0]
    return InvalidValueError(
        f"{cause}. An Sql task is one transaction, unless it has autocommit=True (in a jobs file, autocommit = true)."
    )
