"""What a caller says about an import, and what they are told in return."""

from pydantic import BaseModel, Field

from ledger_service.exchange.dates import DateOrder


class ImportOptions(BaseModel):
    form: str
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    id_system: str | None = Field(
        None, description="The FHIR identifier system of the hospital's patient numbers."
    )
    dry_run: bool = Field(False, description="Report what would happen, and store nothing.")
    reconcile: bool = Field(False, description="Add a line for each patient to the report.")


class PatientImport(BaseModel):
    patients: int
    new_patients: int


class FileReport(BaseModel):
    name: str
    format: str
    entries: int = Field(description="Its Consent resources, or its rows.")


class Reconciled(BaseModel):
    """The answers are about health research today."""

    patient_id: str
    new_patient: bool
    statements_stored: int
    statements_known: int
    answer_before: str
    answer_after: str
    same_person_as: str = Field(description="Other numbers, which should be merged with this.")


class ConsentImport(PatientImport):
    statements_stored: int
    statements_known: int = Field(description="Already stored, or repeated in the files.")
    denies_without_grant: int = Field(
        description="Patients who refuse or withdraw and had no consent. Many may mean that the "
        "file spells patient numbers differently."
    )
    unread_columns: list[str]
    files: list[FileReport]
    notes: dict[str, int] = Field(description="What deserves a look, and how often it was met.")
    dry_run: bool
    reconciliation: list[Reconciled] | None = None
