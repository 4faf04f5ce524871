"""The command of a crontab's line."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from asched.importing.cron.timing import FIELD

_UP_TO_PERCENT = re.compile(r"(?:[^\\%]|\\.?)*+")
_PLACEHOLDER = re.compile(
    r"\{\{-? *+(?!json |range |end\b)[A-Za-z_][^{}]{0,100}\}\}|\{% |<%|%\(\w{1,100}\)s|%%\w{1,100}%%|#\{\w{1,100}\}"
    r"|(?<![\w.])@[A-Za-z_]{1,100}@|\b__[A-Z][A-Z_]{0,100}__\b|(?<!<)<[A-Za-z][\w-]{0,100}>(?![\w/.&>])|<\w{1,100}>/"
)
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\"""")
USERS = ("root", "www-data", "nobody")
# Words that only lead up to the program which a line is about.
_LEAD_INS = (
    *("cd", "test", "[", "[[", "sleep", "source", ".", "export", "command", "umask", "set", "if", "fi", "for", "done"),
)
_WRAPPERS = re.compile(
    r"nice|ionice|nohup|timeout|flock|env|exec|sudo|chronic|then|do|run-parts|run|bundle|(?:ba|z|da)?sh|"
    r"(?:python|php|perl|ruby|node)[0-9.]*|-.*|[0-9]+[smh]?|\w+=.*|.*\.(?:lock|lck|pid)"
)
_LONGEST_NAME = 40


def split_input(written: str) -> tuple[str, str | None]:
    """The command as cron hands it to the shell, and its standard input. A bare % parts them, and then ends a line."""
    pieces, position = [], 0
    while position <= len(written):
        found = _UP_TO_PERCENT.match(written, position)
        assert found is not None
        pieces.append(found[0].replace("\\%", "%"))
        position = found.end() + 1
    command, *lines = pieces
    return command, "\n".join(lines).removesuffix("\n") + "\n" if lines else None


def placeholder_in(text: str) -> str | None:
    found = _PLACEHOLDER.search(text)
    return None if found is None else f"{found[0]} looks like a template's placeholder. Fill it in."


def obstacles(written: str) -> Iterator[str]:
    """Why it might not run as it did under cron, or not at all."""
    first = written.split()[0]
    if FIELD.fullmatch(first):
        yield "It has more than five time fields, as supercronic takes. Write calendar text with BYSECOND."
    elif first in USERS:
        yield f"Its command begins with {first}, which looks like a user. If the file has a user column, pass --system."
    elif first.startswith("-"):
        yield f"{first} is an option of cron's own. Take it out of the command."
    if (placeholder := placeholder_in(written)) is not None:
        yield placeholder
    if "\\\\" in written:
        yield "Debian's cron makes one backslash of two, and others keep both, as this job does. Check the command."
    elif written.endswith("\\"):
        yield "It ends in a backslash, but cron does not join lines. Put the whole command in."


def is_cut_by_mistake(command: str, stdin: str) -> bool:
    """Whether a bare % was meant for the shell, as in `date +%F` or `$((RANDOM % 60))`."""
    unquoted = _QUOTED.sub("", command)
    is_open = any(quote in unquoted for quote in "'\"") or unquoted.count("`") % 2 == 1
    has_open_bracket = unquoted.count("(") > unquoted.count(")") or unquoted.count("{") > unquoted.count("}")
    last_word = command.rpartition(" ")[2]
    is_within_a_word = last_word.startswith("+") or "://" in last_word or last_word.endswith("=")
    is_more_shell = not stdin.strip() or re.search(r"&&|\|\||2>&1|>>? */| \| ", stdin) is not None
    return is_open or has_open_bracket or is_within_a_word or is_more_shell


def name_for(command: str) -> str:
    """After its program, and that one's first argument if it is a plain word."""
    for part in re.split(r"&&|\|\||[;|(){}]", re.sub(r"\$[({][^)}]*[)}]*", "", command[:2000])):
        words = [word.strip("'\"") for word in re.split("[<>]", part)[0].split()]
        if not words or words[0] in _LEAD_INS:
            continue
        words = [word for word in words if not _WRAPPERS.fullmatch(PurePosixPath(word).name or "-")]
        if words and words[0] not in _LEAD_INS:
            program = re.sub(r"\.(?:sh|py|php|pl|rb|js|bash)$", "", PurePosixPath(words[0]).name)
            verb = [word for word in words[1:2] if re.fullmatch(r"[a-z][a-z_:-]+", word)]
            if name := re.sub(r"[^A-Za-z0-9]+", "_", " ".join([program, *verb])).strip("_"):
                return name[:_LONGEST_NAME].lower()
    return "job"
