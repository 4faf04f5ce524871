import pytest
from app import Account, app, db, scheduler


@pytest.fixture
def client():
    with app.app_context():
        db.create_all()
    yield app.test_client()
    with app.app_context():
        db.drop_all()
        db.engine.dispose()


def test_a_trial_ends_unless_it_is_paid(sim, client):
    with scheduler:
        client.post("/trials/ada")
        client.post("/trials/bob")
        client.post("/trials/eve", data={"card": "declined"})
        sim.sync.advance(days=13)
        client.post("/trials/ada/pay")
        assert len(scheduler.sync.jobs()) == 1

        sim.sync.advance(days=1)
    with app.app_context():
        accounts = db.session.execute(db.select(Account.name, Account.plan, Account.welcomed).order_by("name"))
        assert accounts.all() == [("ada", "paid", True), ("bob", "expired", True)]
