from app import app, scheduler
from fastapi.testclient import TestClient


def test_a_month_of_orders(sim):
    with TestClient(app) as client:
        paid = client.post("/orders?paid=true").json()
        unpaid = client.post("/orders").json()

        sim.sync.advance(days=13)
        assert client.get(f"/orders/{paid}").json() == "shipped"
        assert client.get(f"/orders/{unpaid}").json() == "open"

        sim.sync.advance(days=17)
        assert client.get(f"/orders/{unpaid}").json() == "cancelled"
        assert sim.sync.call(scheduler.get_job, "ship").total_failures == 0
