"""What the routes about studies answer."""

from pydantic import BaseModel, Field


class CohortReport(BaseModel):
    study: str
    patients_in_dataset: int
    patients_used: int
    rows_used: int
    excluded: dict[str, int] = Field(description="Patients, by the reason for leaving them out.")


class RunReport(CohortReport):
    attempt: int


class StudyStatus(BaseModel):
    id: str
    title: str
    dataset: str
    attempts: list[str]
    is_released: bool
