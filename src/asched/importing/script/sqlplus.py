"""The commands of SQL*Plus, and its substitution variables."""

import re
from datetime import tzinfo

from asched import InvalidValueError
from asched.oracle.tokens import MAX_LITERAL
from asched.schedules.zones import tzinfo_named, zone_name

_COMMANDS = """ACC/EPT APPEND ARCHIVE ATTRIBUTE BRE/AK BTI/TLE CL/EAR COL/UMN COMP/UTE CONN/ECT COPY DEF/INE DESC/RIBE
    DISC/ONNECT EXIT GO HELP HO/ST PASSW/ORD PAU/SE PRI/NT PRO/MPT QUIT REM/ARK REPF/OOTER REPH/EADER SAV/E SET SHO/W
    SHUTDOWN SPO/OL START STARTUP TIMI/NG TTI/TLE UNDEF/INE VAR/IABLE WHENEVER"""


def _by_spelling() -> dict[str, str]:
    """A command may be cut short anywhere after its slash."""
    names = {}
    for each in _COMMANDS.split():
        name = each.replace("/", "")
        for length in range(len(each.partition("/")[0]), len(name) + 1):
            names[name[:length]] = name
    return names


COMMANDS = _by_spelling()
_DEFINE = re.compile(r"""\S+\s+(\w+)\s*=\s*(?:'((?:[^']|'')*+)'|"([^"]*+)"|([^\s;]*+))""")
_SETTING = re.compile(r"""\b(DEF(?:INE?)?|SCAN|ESC(?:APE?)?)\s+["']?(ON\b|OFF\b|[^\w\s])""", re.IGNORECASE)
_USER = re.compile(r"""\S+\s+(?:[\w$#]+\[)?"?([\w$#]+)""")
_SCHEMA = re.compile(r"""\bCURRENT_SCHEMA\s*=\s*"?([\w$#]+)""", re.IGNORECASE)
_ZONE = re.compile(r"\bTIME_ZONE\s*=\s*'([^']+)'", re.IGNORECASE)


class NotDefined(Exception):
    """Its argument is the variable, as it is written."""


class Session:
    """What the script has set so far."""

    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone
        self.schema: str | None = None
        self._values: dict[str, str] = {}
        self._mark: str | None = "&"
        self._escape: str | None = None

    def substituted(self, text: str) -> str:
        if self._mark is None or self._mark not in text:
            return text
        mark = re.escape(self._mark)
        escaped = "(?!)" if self._escape is None else re.escape(self._escape) + mark
        size = len(text)

        def value_of(found: re.Match[str]) -> str:
            nonlocal size
            if found[1] is None:
                return found[0][1:]
            value = self._values.get(found[1].upper())
            size += len(value or "")
            if value is None or size > MAX_LITERAL:
                raise NotDefined(found[0].rstrip(".")[:100])
            return value

        return re.sub(rf"{escaped}|{mark}{mark}?(\w+)\.?", value_of, text)

    def use_schema(self, name: str) -> None:
        self.schema = None if name.upper() == "SYS" else name.upper()

    def obey(self, command: str, line: str) -> bool:
        """Says whether the command bears on the calls that follow."""
        if command == "DEFINE" and (found := _DEFINE.match(line)):
            try:
                self._values[found[1].upper()] = self.substituted("".join(found.groups(default="")[1:]))
            except NotDefined:
                self._values.pop(found[1].upper(), None)
        elif command in ("UNDEFINE", "ACCEPT"):
            for name in line.upper().split()[1 : 2 if command == "ACCEPT" else None]:
                self._values.pop(name.rstrip(";"), None)
        elif command == "SET" and (settings := _SETTING.findall(line)):
            for name, value in settings:
                self._set(name.upper(), value.upper())
        elif command == "CONNECT":
            found = _USER.match(self._as_far_as_known(line))
            self.use_schema("SYS" if found is None else found[1])
        else:
            return False
        return True

    def _set(self, name: str, value: str) -> None:
        if name.startswith("ESC"):
            self._escape = {"ON": "\\", "OFF": None}.get(value, value)
        else:
            self._mark = {"ON": "&", "OFF": None}.get(value, value)

    def alter(self, statement: str) -> bool:
        """For ALTER SESSION. Says whether it bears on the calls that follow."""
        statement = self._as_far_as_known(statement)
        if schema := _SCHEMA.search(statement):
            self.use_schema(schema[1])
        if zone := _ZONE.search(statement):
            try:
                self.zone = tzinfo_named(zone_name(zone[1]))
            except InvalidValueError:  # Oracle refuses it too.
                return False
        return bool(schema or zone)

    def _as_far_as_known(self, text: str) -> str:
        try:
            return self.substituted(text)
        except NotDefined:
            return text
