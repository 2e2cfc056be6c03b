"""Prometheus metrics. The gauges come from the database, so every worker gives the same ones."""

import os
import time
from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ledger_service.consents.tables import versions
from ledger_service.operations.tables import last_backup_time
from ledger_service.publishing.publisher import backlog
from ledger_service.runs.tables import RunState, runs
from ledger_service.site import Site


def exposition(site: Site) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Gauges(site))
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


def publication_lag(connection: sa.Connection, published: int) -> float:
    """For how many seconds the oldest unpublished version has waited."""
    waiting = sa.select(versions.c.stored_at).where(versions.c.position >= published)
    stored_at = connection.scalar(waiting.order_by(versions.c.position).limit(1))
    return 0 if stored_at is None else max(0, time.time() - int(stored_at))


class _Gauges(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[GaugeMetricFamily]:
        site = self._site
        try:
            published, stored = backlog(site)
            with site.database.reading() as connection:
                lag = publication_lag(connection, published.size)
                is_open = runs.c.state == RunState.OPEN
                open_runs = connection.scalar(sa.select(sa.func.count()).where(is_open))
                backed_up_at = last_backup_time(connection) or 0
        except sa.exc.OperationalError:
            yield _gauge("database_up", "Whether the database answers.", 0)
            return
        yield _gauge("database_up", "Whether the database answers.", 1)
        yield _gauge("publication_lag_seconds", "The age of the oldest unpublished version.", lag)
        yield _gauge(
            "publication_deadline_seconds",
            "The lag at which a receipt becomes proof against the site.",
            site.settings.publication_deadline,
        )
        yield _gauge("versions_stored", "Consent versions acknowledged.", stored)
        yield _gauge("versions_published", "Consent versions on the chain.", published.size)
        yield _gauge("runs_open", "Runs that are neither released nor aborted.", open_runs or 0)
        yield _gauge("last_backup_timestamp_seconds", "When a backup last ended.", backed_up_at)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"consent_ledger_{name}", meaning, value)
