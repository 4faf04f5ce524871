import os
from contextlib import asynccontextmanager
from datetime import timedelta

from fastapi import FastAPI
from sqlalchemy import update
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from asched import Scheduler

DATABASE_URL = os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///orders.db")
engine = create_async_engine(DATABASE_URL)
Session = async_sessionmaker(engine)
scheduler = Scheduler(engine.url.database if engine.name == "sqlite" else DATABASE_URL)


class Base(DeclarativeBase): ...


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[str]


@scheduler.task
async def cancel_if_unpaid(order_id: int) -> None:
    async with Session.begin() as session:
        await session.execute(update(Order).filter_by(id=order_id, status="open").values(status="cancelled"))


@scheduler.job("@hourly")
async def ship() -> None:
    async with Session.begin() as session:
        await session.execute(update(Order).filter_by(status="paid").values(status="shipped"))


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with scheduler:
        yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


@app.post("/orders")
async def place_order(paid: bool = False) -> int:
    async with Session.begin() as session:  # The order and its job commit together.
        session.add(order := Order(status="paid" if paid else "open"))
        await session.flush()
        await scheduler.submit(cancel_if_unpaid, [order.id], delay=timedelta(days=14), connection=session)
        return order.id


@app.get("/orders/{order_id}")
async def get_status(order_id: int) -> str:
    async with Session() as session:
        return (await session.get_one(Order, order_id)).status
