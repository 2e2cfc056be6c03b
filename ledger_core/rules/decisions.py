"""The evaluator's answers."""

from collections.abc import Mapping
from enum import IntEnum

from ledger_core.encoding import Packed
from ledger_core.rules.records import Period


class Reason(IntEnum):
    """The numbers are committed in input leaves."""

    PERMITTED = 0
    NO_CONSENT = 1
    DENIED = 2
    NOT_IN_FORCE = 3
    LIMIT_NOT_MET = 4
    OPTED_OUT = 5
    ON_HOLD = 6
    CAME_OF_AGE = 7
    DIED = 8
    OUTSIDE_PERIOD = 9
    NOT_ELIGIBLE = 10  # given by a study's filter, never by the evaluator
    ERASED = 11
    LOST = 12

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.PERMITTED: "the patient's consent permits it",
    Reason.NO_CONSENT: "the patient has not consented to it",
    Reason.DENIED: "the patient refused or withdrew",
    Reason.NOT_IN_FORCE: "the consent has ended or has not begun",
    Reason.LIMIT_NOT_MET: "the consent is limited to other uses",
    Reason.OPTED_OUT: "the patient opted out of this study",
    Reason.ON_HOLD: "the consent is on hold until staff resolve it",
    Reason.CAME_OF_AGE: "the consent was given for a minor who has come of age",
    Reason.DIED: "the consent ended with the patient's death",
    Reason.OUTSIDE_PERIOD: "the consent does not cover records of that time",
    Reason.NOT_ELIGIBLE: "the patient does not meet the study's criteria",
    Reason.ERASED: "the patient's data were erased",
    Reason.LOST: "a restore lost the consent's last change, so the patient must be asked again",
}


class Basis(Packed, frozen=True):
    """The version, code and period that a decision rests on."""

    version: int
    code: str | None = None
    period: Period = Period()


class Decision(Packed, frozen=True):
    reason: Reason
    basis: tuple[Basis, ...] = ()

    @property
    def permitted(self) -> bool:
        return self.reason is Reason.PERMITTED


class Coverage(Packed, frozen=True):
    """The record dates that a use may touch, as first and last days. If none, `reason` says why."""

    reason: Reason
    windows: tuple[tuple[int, int], ...] = ()


def exclusions(reasons: Mapping[Reason, int]) -> dict[str, int]:
    return {
        reason.label: count
        for reason, count in sorted(reasons.items())
        if count and reason is not Reason.PERMITTED
    }
