from collections import defaultdict
from datetime import timedelta

import app as service
import httpx
from fastapi.testclient import TestClient


def test_a_day_of_imports_keeps_to_the_rate(sim, monkeypatch, caplog):
    calls = defaultdict(list)

    def crm(request):
        calls[int(request.url.path.split("/")[2])].append(sim.now())
        return httpx.Response(422 if b"invalid" in request.content else 200)

    def start_import(tenant, count, email="a@example.com"):
        contacts = [{"id": number, "email": email} for number in range(count)]
        return client.post(f"/tenants/{tenant}/imports", json=contacts).json()

    fake_crm = httpx.AsyncClient(transport=httpx.MockTransport(crm), base_url="http://crm")
    monkeypatch.setattr(service, "crm_client", lambda: fake_crm)
    with TestClient(service.app) as client:
        large = start_import(1, 3_000)
        sim.sync.advance(minutes=10)
        assert client.get(f"/imports/{large}").json()["succeeded"] == 11 * 60  # It gets the whole rate.

        start_import(2, 50)
        sim.sync.advance(seconds=1)
        assert len(calls[2]) == 50  # The first tenant's backlog delays no other.

        client.put("/maintenance", params={"on": True})
        start_import(2, 100, email="invalid")
        sim.sync.advance(hours=2)
        assert (len(calls[1]), len(calls[2])) == (11 * 60, 50)
        client.put("/maintenance", params={"on": False})

        for _ in range(22):
            start_import(3, 70)
            sim.sync.advance(hours=1)

    for times in calls.values():  # No minute holds more than 60 calls for one tenant.
        assert all(later - earlier >= timedelta(minutes=1) for earlier, later in zip(times, times[60:], strict=False))
    assert "Tenant 1: 3000 of 3000 contacts were imported" in caplog.messages
    assert "Tenant 2: 0 of 100 contacts were imported" in caplog.messages
    assert caplog.messages.count("Tenant 3: 70 of 70 contacts were imported") == 22
