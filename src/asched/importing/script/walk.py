"""Goes through a script in order, and gives its calls of scheduling procedures. It runs nothing."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from fractions import Fraction

from asched import InvalidValueError
from asched.importing.outcome import Outcome
from asched.importing.script.blocks import Block, Blocks, Form, Reach
from asched.importing.script.calls import Call, read_call
from asched.importing.script.constants import Constants
from asched.importing.script.sqlplus import COMMANDS, Session
from asched.importing.script.statements import CALL, Broken, Callee, Script
from asched.oracle.tokens import Kind, Token

SQL_WORD = re.compile(
    "ALTER|ANALYZE|AUDIT|CALL|COMMENT|COMMIT|CREATE|DELETE|DROP|EXPLAIN|FLASHBACK|GRANT|INSERT|LOCK|MERGE|NOAUDIT"
    "|PURGE|RENAME|REVOKE|ROLLBACK|SAVEPOINT|SELECT|TRUNCATE|UPDATE|WITH|BEGIN|DECLARE"
)
_CHANGES_A_JOB = re.compile(r"create_\w+|define_\w+|set_\w+|i?submit|enable|disable|broken|change", re.IGNORECASE)
_DATA_PUMP_USER = re.compile(r"^--[ \t]*CONNECT[ \t]+\"?([\w$#]+)\"?[ \t]*$", re.MULTILINE)
_SCHEDULER_VIEW = re.compile(r"(?:USER|ALL|DBA)_(?:SCHEDULER_(?!JOB_LOG|JOB_RUN|RUNNING)\w+|JOBS|OBJECTS)")
_MAKES_A_REFRESH_JOB = re.compile(r"\bDBMS_I?REFRESH \. MAKE\b|\bREFRESH\b.{0,400}\bNEXT\b")
_REFRESH_JOB = "It has Oracle refresh a materialized view by a job of its own. Add a job for REFRESH MATERIALIZED VIEW."
_STORED_CODE = ("PROCEDURE", "FUNCTION", "PACKAGE", "TRIGGER")
_FORMS = {"IF": Form.IF, "LOOP": Form.LOOP, "CASE": Form.CASE}


class Walk:
    """`exists` says whether the calls so far have made something of that name, or with that action."""

    def __init__(
        self, text: str, session: Session, as_of: datetime, exists: Callable[[str], bool], outcome: Outcome
    ) -> None:
        self._script, self._session, self._exists, self._outcome = Script(text), session, exists, outcome
        self.blocks = Blocks()
        self._constants = Constants(session, self.blocks.value_of, as_of)
        self._line = 1
        self._is_after_exec = False
        self._uncommitted: list[int] = []  # The lines of DBMS_JOB's calls. DBMS_SCHEDULER's commit by themselves.
        self._by_word: dict[str, Callable[[], None]] = {
            "<<": self._label,
            "DECLARE": self._declare,
            "BEGIN": self._begin,
            "END": self._end,
            "EXCEPTION": self._exception,
            "IF": self._if,
            "ELSIF": self._branch,
            "ELSE": self._branch,
            "CASE": self._case,
            "WHEN": self._when,
            "FOR": self._loop,
            "WHILE": self._loop,
            "LOOP": self._loop,
            "PROCEDURE": self._routine,
            "FUNCTION": self._routine,
        }

    def calls(self) -> Iterator[Call]:
        script = self._script
        while script.token.kind is not Kind.END:
            for user in _DATA_PUMP_USER.findall(script.text, script.previous_end, script.token.start):
                self._session.use_schema(user)
            first, self._line = script.token, script.line_of(script.token)
            callee = script.callee()
            try:
                if callee is None:
                    self._statement()
                else:
                    yield self._call(callee)
            except Broken as error:
                self._report_broken(callee, error)
            if script.token == first:  # Nothing has read it.
                script.take()

    def _report_broken(self, callee: Callee | None, error: Broken) -> None:
        if callee is None and (not self.blocks.open or self.blocks.reach is Reach.IN_STORED_CODE):
            self._outcome.ignore(self._line, f"a statement that is no scheduling call, and cannot be read: {error}")
        else:
            self._outcome.flag(self._line, f"{callee or 'A statement'} cannot be read: {error}. Mend it.")

    def _call(self, callee: Callee) -> Call:
        script, has_continuations = self._script, self._is_after_exec
        self._is_after_exec = False
        start = script.token.start
        script.take_name()
        if has_continuations:
            script.take_if("-")
        arguments = script.take_arguments(has_continuations=has_continuations)
        text = script.text[start : script.previous_end]
        if callee.package == "job" and self.blocks.reach is Reach.ALWAYS:
            self._uncommitted.append(self._line)
        try:
            return read_call(callee, self._line, text, self.blocks.reach, arguments, self._constants)
        except InvalidValueError as error:
            raise Broken(error) from None

    def _statement(self) -> None:
        script, word = self._script, self._script.token.word
        if script.token.kind is Kind.SLASH:
            self.blocks.open.clear()
        elif word == ";":
            return
        elif word in ("EXEC", "EXECUTE", "CALL") and self._runs_a_call():
            self._is_after_exec = word != "CALL"
        elif word in ("BEGIN", "DECLARE") or (self.blocks.open and word in self._by_word):
            self._by_word[word]()
        elif word == "CREATE":
            self.blocks.open.clear()  # No block holds a CREATE, so their ends were missed.
            self._create()
        elif self.blocks.is_declaring:
            self._declaration(self._tokens())
        elif self.blocks.open:
            self._in_a_block(self._tokens())
        elif SQL_WORD.fullmatch(word):
            self._sql(word)
        elif not script.take_if("END"):
            self._line_of_sqlplus()

    def _tokens(self, *until: str) -> list[Token]:
        tokens = self._script.take_until(*until)
        for token in tokens:
            if token.kind is Kind.TEXT:
                self._look_for_calls(token.text, self._script.line_of(token), "within a text, as for EXECUTE IMMEDIATE")
        for token, dot, name in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if dot.word == "." and token.word.startswith("DBMS_"):
                self._look_for_calls(f"{token.text}.{name.text}", self._script.line_of(token), "within other code")
        return tokens

    def _look_for_calls(self, text: str, line: int, where: str) -> None:
        for package, procedure in CALL.findall(text):
            if _CHANGES_A_JOB.fullmatch(procedure):
                callee = Callee(package.lower(), procedure.lower())
                self._outcome.flag(line, f"{callee} stands {where}, and was not followed. Write it as a call.")

    def _runs_a_call(self) -> bool:
        """Moves past EXEC if a block or a scheduling call follows it."""
        script = self._script
        keyword = script.take()
        script.take_if("-")
        if script.callee() or script.token.word in ("BEGIN", "DECLARE"):
            return True
        script.move_to(keyword.start)
        return False

    # Outside blocks

    def _line_of_sqlplus(self) -> None:
        script, first = self._script, self._script.token
        if first.word == "SQL" and script.text.startswith(">", first.end):  # The prompt, in a transcript.
            script.move_to(first.end + 1)
            return
        command, line = COMMANDS.get(first.word), script.take_line()
        if first.word == "@" or command == "START":
            self._outcome.flag(self._line, "It runs another script, which was not read. Import that one too.")
        elif command is None and "DBMS_REFRESH.MAKE" in line.upper():
            self._outcome.flag(self._line, _REFRESH_JOB)
        elif command is None:
            self._look_for_calls(line, self._line, "in a line that is no statement")
            is_call = first.word in ("EXEC", "EXECUTE")
            self._outcome.ignore(self._line, "EXEC of no scheduling call" if is_call else "a line that is no statement")
        elif not self._session.obey(command, line):
            self._outcome.ignore(self._line, f"{command}, a command of SQL*Plus")

    def _sql(self, word: str) -> None:
        tokens = self._tokens()
        text = self._script.text[tokens[0].start : tokens[-1].end] if tokens else ""
        if word == "COMMIT":
            self._uncommitted.clear()
        if text.upper() == "ROLLBACK":
            self._roll_back()
        elif not (word == "ALTER" and self._session.alter(text)):
            self._report_other(f"{word}, which is no scheduling call", tokens)

    def _roll_back(self) -> None:
        if self._uncommitted:
            first = self._uncommitted[0]
            self._outcome.flag(self._line, f"ROLLBACK was not followed. It may undo the calls from line {first} on.")
        else:
            self._outcome.ignore(self._line, "ROLLBACK, with nothing to undo")
        self._uncommitted.clear()

    def _report_other(self, what: str, tokens: Sequence[Token]) -> None:
        """Oracle makes a job of its own to refresh a materialized view."""
        words = " ".join(token.word for token in tokens)
        if _MAKES_A_REFRESH_JOB.search(words):
            self._outcome.flag(self._line, _REFRESH_JOB)
        else:
            self._outcome.ignore(self._line, what)

    def _create(self) -> None:
        script = self._script
        script.take()
        while script.take_if("OR", "REPLACE", "EDITIONABLE", "NONEDITIONABLE", "AND", "COMPILE", "RESOLVE"):
            pass
        kind = script.take().word
        if kind == "JAVA":
            while not script.is_at_end:
                script.take_line()
        elif kind == "TRIGGER":
            self._tokens("DECLARE", "BEGIN")
            is_declaring = script.take_if("DECLARE") or script.token.word == "BEGIN"
            if is_declaring:
                self.blocks.enter(Block(Form.BLOCK, Reach.IN_STORED_CODE, is_declaring=True), self._line)
        elif kind in _STORED_CODE or (kind == "TYPE" and script.token.word == "BODY"):
            self._routine(Reach.IN_STORED_CODE)
        else:
            self._report_other("CREATE, which is no scheduling call", self._tokens())
            return
        self._outcome.ignore(self._line, "CREATE, which is no scheduling call")

    # The structure of PL/SQL

    def _label(self) -> None:
        self._script.take_until(">>")
        self._script.take_if(">>")

    def _declare(self) -> None:
        self._script.take()
        self.blocks.enter(Block(Form.BLOCK, is_declaring=True), self._line)

    def _begin(self) -> None:
        self._script.take()
        if self.blocks.is_declaring:
            self.blocks.open[-1].is_declaring = False
        else:
            self.blocks.enter(Block(Form.BLOCK), self._line)

    def _end(self) -> None:
        script = self._script
        script.take()
        form = Form.BLOCK if script.is_at_line_start else _FORMS.get(script.token.word, Form.BLOCK)
        while script.token.kind in (Kind.WORD, Kind.NAME) and not script.is_at_line_start and not script.callee():
            script.take()
        self.blocks.leave(form)

    def _exception(self) -> None:
        self._script.take()
        if block := self.blocks.innermost(Form.BLOCK):
            block.reach = max(block.reach, Reach.AFTER_ERROR)

    def _if(self) -> None:
        self.blocks.enter(Block(Form.IF), self._line)
        self._branch()

    def _branch(self) -> None:
        is_else = self._script.take().word == "ELSE"
        block = self.blocks.innermost(Form.IF)
        if block is not None:
            block.reach = Reach.PERHAPS  # In case its condition cannot be read.
        condition = True if is_else else self._constants.value_of(self._tokens("THEN"))
        self._script.take_if("THEN")
        if block is not None:
            block.branch(condition)

    def _case(self) -> None:
        self._script.take()
        self.blocks.enter(Block(Form.CASE, Reach.PERHAPS), self._line)
        self._tokens("WHEN")

    def _when(self) -> None:
        self._tokens("THEN")
        self._script.take_if("THEN")

    def _loop(self) -> None:
        self.blocks.enter(Block(Form.LOOP, Reach.IN_LOOP), self._line)
        self._tokens("LOOP")
        self._script.take_if("LOOP")

    def _routine(self, reach: Reach = Reach.IN_LOCAL_CODE) -> None:
        self._tokens("IS", "AS")
        if self._script.take_if("IS", "AS") and self._script.token.word not in ("LANGUAGE", "EXTERNAL"):
            self.blocks.enter(Block(Form.BLOCK, reach, is_declaring=True), self._line)

    # Variables

    def _declaration(self, tokens: Sequence[Token]) -> None:
        words = [token.word for token in tokens]
        if not words or words[0] in ("CURSOR", "TYPE", "SUBTYPE", "PRAGMA"):
            return
        at = next((at for at, word in enumerate(words) if word in (":=", "DEFAULT")), None)
        self.blocks.open[-1].variables[words[0]] = None if at is None else self._constants.value_of(tokens[at + 1 :])

    def _in_a_block(self, tokens: Sequence[Token]) -> None:
        words = [token.word for token in tokens]
        if words[:1] == ["COMMIT"] and self.blocks.reach is Reach.ALWAYS:
            self._uncommitted.clear()
        if self.blocks.reach in (Reach.IN_STORED_CODE, Reach.NEVER) or words in ([], ["COMMIT"], ["NULL"], ["RAISE"]):
            return
        if ":=" in words[:3]:
            at = words.index(":=")
            self.blocks.assign("".join(words[:at]), self._constants.value_of(tokens[at + 1 :]))
        elif words[0] in ("RETURN", "GOTO") and self.blocks.reach < Reach.IN_LOCAL_CODE:
            self.blocks.jump(is_to_the_end=words[0] == "RETURN")
        elif words == ["ROLLBACK"] and self.blocks.reach is Reach.ALWAYS:
            self._roll_back()
        elif not (self._alters_session(tokens, words) or self._counts_jobs(tokens, words)):
            self._forget_what_it_may_set(words)
            self._report_other("PL/SQL that is no scheduling call", tokens)

    def _alters_session(self, tokens: Sequence[Token], words: Sequence[str]) -> bool:
        statement = self._constants.value_of(tokens[2:]) if words[:2] == ["EXECUTE", "IMMEDIATE"] else None
        return self.blocks.reach is Reach.ALWAYS and isinstance(statement, str) and self._session.alter(statement)

    def _counts_jobs(self, tokens: Sequence[Token], words: Sequence[str]) -> bool:
        """Answers SELECT COUNT(*) INTO n FROM user_scheduler_jobs WHERE job_name = 'X', which guards many a call."""
        if words[:3] != ["SELECT", "COUNT", "("] or words[4:6] != [")", "INTO"] or "WHERE" not in words:
            return False
        where = words.index("WHERE")
        if not any(_SCHEDULER_VIEW.fullmatch(word) for word in words[7:where]):
            return False
        operands = [token for token in tokens[where:] if token.kind in (Kind.TEXT, Kind.WORD)]
        names = [self._constants.value_of([token]) for token in operands]
        self.blocks.assign(words[6], Fraction(any(isinstance(name, str) and self._exists(name) for name in names)))
        return True

    def _forget_what_it_may_set(self, words: Sequence[str]) -> None:
        """Those after INTO, and any that has no value yet: it may be an OUT argument."""
        is_into = False
        for at, word in enumerate(words):
            is_into = word == "INTO" or (is_into and word not in ("FROM", "USING", "VALUES", "("))
            name = f":{word}" if words[at - 1] == ":" else word
            try:
                if self.blocks.value_of(name) is None or is_into:
                    self.blocks.forget(name)
            except KeyError:
                continue
