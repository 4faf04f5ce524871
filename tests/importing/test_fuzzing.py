"""Whatever the readers are given, they report or refuse, and the file that they write loads."""

import re
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from asched import InvalidValueError

SCRIPT = """\
define owner = HR
declare n number; c constant varchar2(9) := 'a';
begin
dbms_scheduler.create_job_class('k', log_history => 7);
dbms_scheduler.create_schedule('off', repeat_interval => 'FREQ=YEARLY;BYDATE=0101');
dbms_scheduler.create_schedule('s', timestamp '2021-01-01 02:00:00 +03:00', 'FREQ=DAILY;EXCLUDE=off');
dbms_scheduler.create_window('w', null, 's', interval '1' hour);
dbms_scheduler.create_program('p', 'STORED_PROCEDURE', 'x.y', 1);
dbms_scheduler.define_program_argument('p', 1, 'n', 'NUMBER', 2.5);
dbms_scheduler.create_chain('ch');
dbms_scheduler.define_chain_step('ch', 'one', 'p');
dbms_scheduler.define_chain_event_step('ch', 'two', 'q');
dbms_scheduler.alter_chain('ch', 'one', 'skip', true);
dbms_scheduler.define_chain_rule('ch', 'TRUE', 'START one', 'r');
dbms_scheduler.enable('p, ch');
if n is null then
dbms_scheduler.create_job('&owner..' || c, 'CHAIN', 'ch', 0, sysdate + 1, 'FREQ=HOURLY', sysdate + 9, 'k', true);
end if;
dbms_scheduler.create_job('b', 'p', 'w', enabled => true, comments => q'[it's]');
dbms_scheduler.set_job_argument_value('b', 1, 'z');
dbms_scheduler.set_attribute('b', 'stop_on_window_close', true);
dbms_scheduler.copy_job('b', 'e');
dbms_scheduler.set_attribute('e', 'schedule_name', 's');
dbms_scheduler.create_job('f', 'EXECUTABLE', '/bin/x', repeat_interval => 'sysdate + 1');
dbms_scheduler.set_attribute_null('f', 'start_date');
dbms_job.submit(n, 'begin z(1); end;', to_date('2020-01-01', 'yyyy-mm-dd'), 'trunc(sysdate) + 1');
dbms_job.broken(n, false, sysdate);
dbms_job.interval(n, 'null');
dbms_scheduler.drop_chain_step('ch', 'two');
dbms_scheduler.drop_window('w', true);
exception when others then raise;
end;
/
exec dbms_scheduler.disable('b')
"""
CRONTAB = """\
SHELL=/bin/bash
CRON_TZ=Europe/Paris
HOME="/srv"
# note
*/5 1-3,22 1,15 jan-mar Mon root cd /x && y $(date +\\%F) > z%in%put
@daily a 'b' "c"
0 */48 L * 5#2 d
"""
_PIECE = re.compile(r"'[^'\n]*'|\w+|\s+|.")
ATTRIBUTES = "job_action job_type program_name start_date end_date repeat_interval enabled number_of_arguments"
ATTRIBUTES += " arguments timezone steps rules duration event delay blackout jitter limit_key timeout rate restartable"
EXTRA = ["null", "''", "-1", "1e99", "'", "/*", "\n/\n", "&x", "\\", "%", *(f"'{each}'" for each in ATTRIBUTES.split())]


@st.composite
def damaged(draw, text):
    pieces = _PIECE.findall(text)
    values = [at for at, piece in enumerate(pieces) if re.match(r"'|\d|true|sysdate", piece)]
    others = st.sampled_from([*EXTRA, *(pieces[at] for at in values)]) | st.sampled_from(pieces) | st.text(max_size=4)
    places = st.sampled_from(values) | st.integers(0, len(pieces) - 1)
    for at, new in draw(st.lists(st.tuples(places, others), max_size=6)):
        pieces[at] = new
    lines = "".join(pieces).split("\n")
    for _ in range(draw(st.integers(0, 3))):
        lines.insert(draw(st.integers(0, len(lines) - 1)), lines.pop(draw(st.integers(0, len(lines) - 1))))
    return "\n".join(lines)


def check(imported, text, **options):
    try:
        result = imported(text, **options)
    except InvalidValueError as refusal:
        if not str(refusal).startswith("input: "):  # That is the import's own, and any other is the written file's.
            raise
        return
    assert list(result.jobs) == [job.name for job in result.outcome.jobs]
    assert all(1 <= line <= text.count("\n") + 1 for line in result.flagged)


@given(damaged(SCRIPT))
@settings(max_examples=settings().max_examples * 2)
def test_a_damaged_script(imported, text):
    check(imported, text, zone="Europe/Berlin")


@given(damaged(CRONTAB), st.booleans())
@settings(max_examples=settings().max_examples * 3)
def test_a_damaged_crontab(imported, text, has_users):
    check(imported, text, has_users=has_users)


@given(st.text(st.sampled_from("'\"\\\n#=[]$`% a") | st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_text_stays_text(imported, text):
    quoted = text.replace("'", "''")
    with suppress(InvalidValueError):  # The name may be none.
        assert len(imported(f"dbms_scheduler.create_job('{quoted}', 'PLSQL_BLOCK', 'p;');").jobs) <= 1
    if text.strip() and not re.search(r"^\s*/\s*$", text, re.MULTILINE):
        script = f"""set define off
dbms_scheduler.create_job('j', 'STORED_PROCEDURE', 'p', 1, comments => 'x{quoted}x');
dbms_scheduler.set_job_argument_value('j', 1, '{quoted}');"""
        job = imported(script).jobs["j"]
        assert (job["arguments"], job["comments"].split()) == ([text], f"x{text}x".split())
    line = "x" + re.sub(r"[%\n]", "", text) + "x"
    [job] = imported(f"@daily {line}").jobs.values()
    assert job["shell"] == line
