from datetime import timedelta

from django.conf import settings

from asched import Retry, Scheduler
from trials.models import Account

scheduler = Scheduler(settings.ASCHED_STORE)


@scheduler.task(restart_on_failure=Retry(5, timedelta(minutes=1)))
def welcome(account_id: int) -> None:
    Account.objects.filter(id=account_id).update(welcomed=True)


@scheduler.task
def end_trial(account_id: int) -> None:
    Account.objects.filter(id=account_id, plan="trial").update(plan="expired")
