"""What the routes about the ledger answer."""

from pydantic import BaseModel, Field

from ledger_service.patients.reports import NamedConsent


class LedgerStatus(BaseModel):
    stored: int
    published: int


class LossReport(BaseModel):
    lost_entries: int = Field(description="On the chain, and not in the database.")
    ask_again: list[NamedConsent] = Field(description="These consents permit nothing any more.")

    def lines(self) -> list[str]:
        if not self.lost_entries:
            return ["The database has every entry that is on the chain."]
        return [
            f"{self.lost_entries:,} entries on the chain are not in the database, and are lost.",
            "Patients who are new since the backup are unknown: enter their withdrawals again.",
            f"Ask these {len(self.ask_again):,} again:",
            *(f"  {each.patient} ({each.form})" for each in self.ask_again),
        ]
