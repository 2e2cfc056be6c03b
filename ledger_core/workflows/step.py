"""What a step is: sums that each site computes from its own rows, and a combine that sees only
their totals. One site is the case in which the totals are its own sums.
"""

from collections.abc import Callable, Generator, Iterable
from typing import Any, ClassVar

import polars as pl

from ledger_core.encoding import Document

# The coordinator's question for one round: a name, then its arguments.
Ask = tuple[Any, ...]
# Whole numbers, so that they add up exactly and can be secret-shared.
Sums = dict[tuple[str, ...], list[int]]
Answerer = Callable[[Ask], Sums]

Value = str | int | float | None
Output = dict[str, list[dict[str, Value]]]  # named tables, as lists of rows
Rounds = Generator[Ask, Sums, Output]


class Step(Document, frozen=True):
    """A step's fields are its settings. Once released, a version's output never changes."""

    name: ClassVar[str]
    version: ClassVar[int]

    def completed(self, available: list[str]) -> "Step":
        """The same step, with the settings that default to the study's columns filled in."""
        return self

    def reads(self) -> list[str]:
        """The columns that the step needs."""
        raise NotImplementedError

    def local(self, table: pl.DataFrame) -> Answerer:
        """Runs at each site, on the rows of its cohort."""
        raise NotImplementedError

    def combine(self) -> Rounds:
        """Runs at the coordinator. Each `yield` asks all sites and receives their totals."""
        raise NotImplementedError


def add_up(parts: Iterable[Sums]) -> Sums:
    totals: Sums = {}
    for part in parts:
        for key, values in part.items():
            so_far = totals.get(key, [0] * len(values))
            totals[key] = [a + b for a, b in zip(so_far, values, strict=True)]
    return dict(sorted(totals.items()))


def under(sums: Sums, *prefix: str) -> Sums:
    """The sums whose keys begin with `prefix`, by the rest of their keys."""
    cut = len(prefix)
    return {key[cut:]: values for key, values in sums.items() if key[:cut] == prefix}
