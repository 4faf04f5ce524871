import pytest
from trials.jobs import scheduler
from trials.models import Account


@pytest.mark.django_db(transaction=True)  # Tasks run in threads, which see only what is committed.
def test_a_trial_ends_unless_it_is_paid(sim, client):
    with scheduler:
        client.post("/trials/ada")
        client.post("/trials/bob")
        client.post("/trials/eve", {"card": "declined"})
        sim.sync.advance(days=13)
        client.post("/trials/ada/pay")
        assert len(scheduler.sync.jobs()) == 1

        sim.sync.advance(days=1)
    accounts = Account.objects.order_by("name").values_list("name", "plan", "welcomed")
    assert list(accounts) == [("ada", "paid", True), ("bob", "expired", True)]
