from datetime import timedelta

from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from asched import call
from trials.jobs import end_trial, scheduler, welcome
from trials.models import Account


@require_POST
@transaction.atomic
def start(request: HttpRequest, name: str) -> HttpResponse:
    account = Account.objects.create(name=name)
    scheduler.sync.submit(call(welcome, account.id), connection=connection)
    scheduler.sync.submit(
        call(end_trial, account.id), name=f"trial {account.id}", delay=timedelta(days=14), connection=connection
    )
    if request.POST.get("card") == "declined":
        transaction.set_rollback(True)  # Neither the account nor its jobs are kept.
        return HttpResponse(status=402)
    return HttpResponse(status=201)


@require_POST
@transaction.atomic
def pay(request: HttpRequest, name: str) -> HttpResponse:
    account = get_object_or_404(Account, name=name)
    account.plan = "paid"
    account.save(update_fields=["plan"])
    scheduler.sync.drop(f"trial {account.id}", missing_ok=True, connection=connection)
    return HttpResponse(status=204)
