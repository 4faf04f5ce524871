"""A nightly load in three SQL steps, with a fallback for when the staging table is missing, and an alert."""

import sys

from asched import Chain, Event, Job, Rule, Scheduler, Sql, Step

scheduler = Scheduler("warehouse.db")

scheduler.task(Sql("INSERT INTO orders SELECT * FROM staged_orders; DELETE FROM staged_orders"), name="load")
scheduler.task(Sql("INSERT INTO orders SELECT * FROM emailed_orders; DELETE FROM emailed_orders"), name="fallback")
scheduler.task(Sql("INSERT INTO totals SELECT count(*), sum(amount) FROM orders"), name="total")
scheduler.task(Sql("INSERT INTO audit VALUES (:note)"), name="audit")

steps = [
    Step("load", "load"),
    Step("fallback", "fallback"),
    Step("total", "total"),
    Step("audit", "audit", arguments={"note": "loaded"}),
]
rules = [
    Rule("TRUE", "START load"),
    Rule("load FAILED", "START fallback"),
    Rule("load SUCCEEDED OR fallback SUCCEEDED", "START total"),
    Rule("total SUCCEEDED", "START audit"),
    Rule("audit SUCCEEDED", "END"),
    Rule("fallback FAILED OR total FAILED OR audit FAILED", "END 1"),
]
scheduler.declare(Chain("etl", steps, rules=rules), Job("nightly", "etl", repeat_interval="FREQ=DAILY;BYHOUR=2"))


@scheduler.on("job_failed")
async def alert(event: Event) -> None:
    print(f"{event.job_name} failed: {event.payload['reason']}", file=sys.stderr)
