"""Free trials that end after 14 days. In this folder, with Flask, Flask-SQLAlchemy and gunicorn installed:

flask create-tables
gunicorn --preload --workers 2 app:app    # then: curl -X POST localhost:8000/trials/ada
asched run app:scheduler
pytest
"""

import os
from datetime import timedelta

from flask import Flask, request
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.orm import Mapped, mapped_column

from asched import Retry, Scheduler, call

DATABASE_URL = os.environ.get("DATABASE_URL", f"sqlite:///{os.path.abspath('trials.db')}")

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = DATABASE_URL
db = SQLAlchemy(app)
scheduler = Scheduler(DATABASE_URL.removeprefix("sqlite:///"))  # The jobs live in the application's database.


class Account(db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    plan: Mapped[str] = mapped_column(default="trial")
    welcomed: Mapped[bool] = mapped_column(default=False)


@scheduler.task(restart_on_failure=Retry(5, timedelta(minutes=1)))
def welcome(account_id: int) -> None:
    with app.app_context():
        db.session.execute(db.update(Account).filter_by(id=account_id).values(welcomed=True))
        db.session.commit()


@scheduler.task
def end_trial(account_id: int) -> None:
    with app.app_context():
        db.session.execute(db.update(Account).filter_by(id=account_id, plan="trial").values(plan="expired"))
        db.session.commit()


@app.post("/trials/<name>")
def start(name: str) -> tuple[str, int]:
    db.session.add(account := Account(name=name))
    db.session.flush()
    scheduler.sync.submit(call(welcome, account.id), connection=db.session)
    scheduler.sync.submit(
        call(end_trial, account.id), name=f"trial {account.id}", delay=timedelta(days=14), connection=db.session
    )
    if request.form.get("card") == "declined":
        db.session.rollback()  # Neither the account nor its jobs are kept.
        return "", 402
    db.session.commit()
    return "", 201


@app.post("/trials/<name>/pay")
def pay(name: str) -> tuple[str, int]:
    account = db.first_or_404(db.select(Account).filter_by(name=name))
    account.plan = "paid"
    scheduler.sync.drop(f"trial {account.id}", missing_ok=True, connection=db.session)
    db.session.commit()
    return "", 204


@app.cli.command()
def create_tables() -> None:
    db.create_all()
