"""What the files of one import say, gathered by patient before anything is stored."""

from dataclasses import dataclass, field

from ledger_core.encoding import pack
from ledger_core.rules.records import Hold


@dataclass
class Intake:
    records: dict[str, list[bytes]] = field(default_factory=dict)
    holds: dict[str, list[bytes]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    unread_columns: list[str] = field(default_factory=list)

    def add(self, number: str, record: bytes) -> None:
        self.records.setdefault(number, []).append(record)

    def unreadable_deny(self, number: str, hold: Hold, problem: str) -> None:
        self.holds.setdefault(number, []).append(pack(hold))
        self.problems.append(f"{problem}. The patient is on hold")
