"""Pushes tenants' contacts to a CRM that allows each account 60 calls a minute. `uvicorn app:app` serves it."""

import logging
import os
from contextlib import asynccontextmanager
from datetime import timedelta

import httpx
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

from asched import BatchInfo, JobClass, NotFoundError, Rate, Retry, RetryAfter, Scheduler, call, current_run

MINUTE = timedelta(minutes=1)
log = logging.getLogger(__name__)


def crm_client() -> httpx.AsyncClient:
    return httpx.AsyncClient(base_url=os.environ.get("CRM_URL", "http://127.0.0.1:9000"))


scheduler = Scheduler(os.environ.get("STORE", "tenants.db"), lifespan=lambda: crm_client())
scheduler.declare(JobClass("crm", max_concurrency=20, key_concurrency=2, key_rate=Rate(60, MINUTE)))


class Contact(BaseModel):
    id: int
    email: str


@scheduler.task(job_class="crm", timeout=MINUTE, restart_on_failure=Retry(5, MINUTE), retry_on=httpx.TransportError)
async def push(tenant: int, contact: Contact) -> None:
    reply = await current_run().state.put(f"/accounts/{tenant}/contacts/{contact.id}", json=contact.model_dump())
    if reply.status_code == 429:
        raise RetryAfter(timedelta(seconds=int(reply.headers["Retry-After"])))
    reply.raise_for_status()


@scheduler.task
async def report(tenant: int) -> None:
    batch = current_run().batch
    assert batch is not None
    log.warning("Tenant %s: %s of %s contacts were imported", tenant, batch.succeeded, batch.total)


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with scheduler:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/tenants/{tenant}/imports")
async def start_import(tenant: int, contacts: list[Contact]) -> str:
    calls = [call(push, tenant, contact) for contact in contacts]
    return await scheduler.submit_batch(calls, then=call(report, tenant), limit_key=tenant)


@app.get("/imports/{name}")
async def get_import(name: str) -> BatchInfo:
    try:
        return await scheduler.get_batch(name)
    except NotFoundError:
        raise HTTPException(404) from None


@app.put("/maintenance")
async def set_maintenance(on: bool) -> None:
    """While the CRM is down, imports wait and use up no retries."""
    if on:
        await scheduler.pause("crm")
    else:
        await scheduler.resume("crm")
