"""Everything that an audit can find. Scripts rely on the names, in lower case."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum

CHECKS = {
    1: "The chain and its contracts are the trusted ones, and no entry is missing",
    2: "The evidence is what the site committed to for this run",
    3: "The dataset is the pinned version, with each patient once",
    4: "Each consent's history is complete and genuine",
    5: "Every row used was permitted, at the start and at the finish",
    6: "Every row that was permitted and eligible was used",
    7: "Running the workflow again gives the released result",
}
# A check that was made on false evidence has shown nothing, so it does not count as passed.
RESTS_ON = {3: {2}, 4: {2}, 5: {2, 3, 4}, 6: {2, 3, 4}, 7: {2}}
_EXAMPLES = 10


class Finding(Enum):
    WRONG_CHAIN = 1, "The chain's id or first block is not the one in the trust file."
    REWRITTEN_CHAIN = 1, "The chain's block at the checkpoint differs: its history was rewritten."
    WRONG_CONTRACT = 1, "A contract's code or wiring is not what the trust file says."
    ALTERED_LOG = 1, "The consent entries that the node returns do not give the stored hash."

    FOREIGN_EVIDENCE = 2, "The evidence is from another consortium, or from an unknown site."
    UNREGISTERED_STUDY = 2, "The study in the evidence is not on the chain."
    UNRELEASED_RUN = 2, "The site has no released run of this attempt on the chain."
    WRONG_SITES = 2, "The study names other sites than the chain does."
    WRONG_SEED = 2, "The seed is not the one that was committed at the start."
    ALTERED_SCHEMA = 2, "The dataset's description is not the one that was registered."
    ALTERED_DATASET = 2, "The patients and rows do not give the dataset's registered root."
    ALTERED_INPUT = 2, "The decisions do not give the input root that was committed."
    ALTERED_TRANSCRIPT = 2, "The messages do not give the transcript root that was committed."
    ALTERED_RESULT = 2, "The result is not the one that was released."

    UNPINNED_DATASET = 3, "The run used another dataset version than the study pinned."
    WRONG_PATIENT_COUNT = 3, "The dataset holds another number of patients than it declares."
    DOUBLED_PATIENT = 3, "One consent vouches for more than one of the dataset's patients."
    FALSE_DAY = 3, "A row is filed under another day than its own date."

    UNREADABLE_CONSENT = 4, "A consent lacks its registration, or has an unknown record or form."
    UNPUBLISHED_VERSION = 4, "A version of a consent is not on the chain as the site shows it."
    FORKED_CONSENT = 4, "A consent's tag is on the chain more than once."
    REORDERED_VERSIONS = 4, "A consent's versions are on the chain in another order."
    LATE_VERSION = 4, "A version was counted for a time at which it was not yet on the chain."
    HIDDEN_VERSION = 4, "A consent has a newer version, such as a withdrawal, that was left out."
    HALF_OPENED_MERGE = 4, "Merged consents are not shown together, or do not name each other."
    FALSE_ERASURE = 4, "Versions are shown as erased, but the consent does not end in an erasure."
    FALSE_LOSS = 4, "A consent is shown as lost, but goes on in no range that was declared lost."
    FUTURE_DATE = 4, "A statement is dated after the block that published it."
    BACKDATED_WITHDRAWAL = 4, "A withdrawal is dated before a statement that it came after."
    FORGED_GRANT = 4, "A grant lacks the signature of the patient's own key."

    USED_WITHOUT_CONSENT = 5, "Rows were used although the patient's consent did not permit it."
    USED_OUTSIDE_PERIOD = 5, "Rows were used from a time that the consent does not cover."
    USED_AFTER_WITHDRAWAL = 5, "The run finished although consent had ended while it ran."
    UNAPPLIED_SAFEGUARD = 5, "The study claims a safeguard that none of its steps applies."

    WITHHELD_ROWS = 6, "Permitted rows were not shown, so they may have been left out."
    ROWS_LEFT_OUT = 6, "Rows were left out although they were permitted and eligible."
    INELIGIBLE_ROWS = 6, "Rows were used that do not meet the study's criteria, or are not shown."
    FALSE_REASON = 6, "The reason recorded for including or excluding a patient is not true."

    WRONG_RESULT = 7, "The rows used give another result than the one that was released."
    WRONG_MESSAGES = 7, "The rows used give other messages than the ones that were committed."

    def __init__(self, check: int, message: str) -> None:
        self.check, self.message = check, message


class Findings:
    """Counts findings. A patient is known only by their place in the dataset."""

    def __init__(self) -> None:
        self.counts: Counter[Finding] = Counter()
        self.examples: dict[Finding, list[int]] = {}

    def add(self, finding: Finding) -> None:
        self.counts[finding] = 1

    def unless(self, holds: object, finding: Finding) -> bool:
        if not holds:
            self.add(finding)
        return bool(holds)

    def at(self, places: Iterable[int], finding: Finding) -> None:
        if distinct := sorted(set(map(int, places))):
            self.counts[finding] += len(distinct)
            self.examples[finding] = [*self.examples.get(finding, []), *distinct][:_EXAMPLES]

    def include(self, other: "Findings", first_place: int) -> None:
        self.counts += other.counts
        for finding, places in other.examples.items():
            shifted = (first_place + place for place in places)
            self.examples[finding] = [*self.examples.get(finding, []), *shifted][:_EXAMPLES]
