"""The daily budgets, which all processes that share a ledger draw on before they spend."""

from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import Literal
from uuid import uuid4

from sqlalchemy import Connection, func, select

from certification_pipeline.ledger.tables import spending

Budget = Literal["bytes", "agent_calls"]


@dataclass(frozen=True)
class Reservation:
    """It counts as spent until it is settled, so a killed process cannot overspend."""

    id: str
    amount: int
    """What was wanted, or as much of it as the day had left."""


def reserve(
    connection: Connection, budget: Budget, wanted: int, limit: int, now: datetime
) -> Reservation:
    midnight = datetime.combine(now.astimezone(UTC).date(), time(), UTC)
    connection.execute(spending.delete().where(spending.c.at < midnight))
    spent = connection.scalar(
        select(func.sum(spending.c.amount)).where(spending.c.budget == budget)
    )
    reservation = Reservation(uuid4().hex, max(0, min(wanted, limit - int(spent or 0))))
    connection.execute(spending.insert().values(budget=budget, at=now, **vars(reservation)))
    return reservation


def settle(connection: Connection, reservation: Reservation, spent: int) -> None:
    connection.execute(
        spending.update().where(spending.c.id == reservation.id).values(amount=spent)
    )
