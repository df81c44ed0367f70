"""The totals, failures and progress of a lake's steps."""

import polars as pl

from ocplatform.lake.heartbeats import format_duration, list_running_steps
from ocplatform.lake.store import Lake


def summarize_steps(lake: Lake) -> pl.DataFrame:
    """Return the unit counts, row counts, cost and throughput of each step and method in `lake`."""
    return lake.query(
        """
        WITH totals AS (
            SELECT job, step, method, result, coalesce(sum(items) FILTER (ok), 0) AS finished, sum(items) AS items,
                sum(rows) AS rows, sum(core_seconds) AS core_seconds, min(finished_at) AS first_finished_at
            FROM ledger GROUP BY ALL
        )
        SELECT job, step, left(coalesce(method, result), 32) AS "method or result", finished::BIGINT AS finished,
            coalesce(failed, 0) AS failed, rows::BIGINT AS rows, round(core_seconds / 3600, 3) AS core_hours,
            if(method IS NULL, NULL, round(3600 * items / core_seconds)) AS per_core_hour
        FROM totals
        LEFT JOIN (SELECT job, step, method, count(*) AS failed FROM failures GROUP BY ALL) USING (job, step, method)
        ORDER BY first_finished_at
        """
    )


def summarize_failures(lake: Lake, max_reason_count: int = 3) -> pl.DataFrame:
    """Return the `max_reason_count` most frequent failure reasons of each step in `lake`.

    Reasons that differ only in numbers or quoted text are counted together.
    """
    return lake.query(
        rf"""
        SELECT step, count(*) AS count, kind, min(item) AS example, left(arg_min(reason, item), 100) AS reason
        FROM failures GROUP BY step, kind, regexp_replace(reason, '''.*''|[\d.]+', '', 'g')
        QUALIFY row_number() OVER (PARTITION BY step ORDER BY count DESC) <= {max_reason_count}
        ORDER BY step, count DESC
        """
    )


def summarize_running_steps(lake: Lake) -> pl.DataFrame:
    """Return the progress, rate and remaining time of each step that is running on `lake`."""
    return pl.DataFrame(
        {
            "job": heartbeat.job,
            "step": heartbeat.step,
            "finished": heartbeat.finished_count,
            "failed": heartbeat.failed_count,
            "of": heartbeat.total_count,
            "units_per_minute": 60 * heartbeat.units_per_s,
            "running_for": format_duration(heartbeat.elapsed_s),
            "time_left": format_duration(heartbeat.remaining_s),
        }
        for heartbeat in list_running_steps(lake)
    )
