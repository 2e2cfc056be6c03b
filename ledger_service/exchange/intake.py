"""What the files of one import say, gathered by patient before anything is stored."""

from collections import Counter
from dataclasses import dataclass, field

from ledger_core.encoding import pack
from ledger_core.rules.records import Hold
from ledger_service.exchange.reports import FileReport


@dataclass
class Intake:
    records: dict[str, list[bytes]] = field(default_factory=dict)
    holds: dict[str, list[bytes]] = field(default_factory=dict)
    aliases: dict[str, list[bytes]] = field(default_factory=dict)  # keyed hashes, by number
    links: list[set[str]] = field(default_factory=list)  # numbers that stand for one person
    same_person: dict[str, list[str]] = field(default_factory=dict)  # with earlier imports' links
    problems: list[str] = field(default_factory=list)
    unread_columns: list[str] = field(default_factory=list)
    files: list[FileReport] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)

    def add(self, number: str, record: bytes) -> None:
        self.records.setdefault(number, []).append(record)

    def hold(self, number: str, hold: Hold) -> None:
        self.holds.setdefault(number, []).append(pack(hold))

    def unreadable_deny(self, number: str, hold: Hold, problem: str) -> None:
        self.hold(number, hold)
        self.problems.append(f"{problem}. The patient is on hold")
