"""The vars with which dbt reads a project."""

from datetime import datetime, timedelta
from typing import Any

from certification_pipeline.policy import Policy
from certification_pipeline.policy.sandbox import today_in
from certification_pipeline.yaml_text import map_texts


def dbt_variables(policy: Policy, now: datetime) -> dict[str, Any]:
    """The policy's `dbt.vars`, with their dates filled in."""
    today = today_in(policy.sandbox.time_zone, now)
    dates = {
        "{today}": today,
        "{yesterday}": today - timedelta(days=1),
        "{window_start}": today - timedelta(days=policy.sandbox.partitions_to_test - 1),
    }

    def filled(text: str) -> str:
        for template, day in dates.items():
            text = text.replace(template, str(day))
        return text

    return {name: map_texts(value, filled) for name, value in policy.dbt.vars.items()}
