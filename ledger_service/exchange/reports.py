"""What an import tells its caller."""

from pydantic import BaseModel, Field


class PatientImport(BaseModel):
    patients: int
    new_patients: int


class ConsentImport(PatientImport):
    statements_stored: int
    statements_known: int = Field(description="Already stored, or repeated in the files.")
    denies_without_grant: int = Field(
        description="Patients who refuse or withdraw and had no consent. Many may mean that the "
        "file spells patient numbers differently."
    )
    unread_columns: list[str]
