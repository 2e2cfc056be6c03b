"""The logic is imported where it is used, because polars is slow to load."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from ledger_service.datasets.options import DatasetOptions, DatasetReport, DatasetSummary
from ledger_service.identity.permissions import Permission, needs
from ledger_service.web import CurrentSite, Reporter, received

router = APIRouter(prefix="/datasets", tags=["datasets"])


class DatasetUpload(DatasetOptions, extra="forbid"):
    files: list[UploadFile]


@router.post("", status_code=201, openapi_extra=needs(Permission.MANAGE_DATASETS))
def add_dataset(
    site: CurrentSite,
    progress: Reporter,
    upload: Annotated[DatasetUpload, Form(media_type="multipart/form-data")],
) -> DatasetReport:
    """Add a version of a dataset, with one table for each file."""
    from ledger_service.datasets.adding import add_dataset

    return add_dataset(site, list(map(received, upload.files)), upload, progress)


@router.get("", openapi_extra=needs(Permission.READ_DATASETS))
def list_datasets(site: CurrentSite) -> list[DatasetSummary]:
    """The newest version of each dataset."""
    from ledger_service.datasets.store import newest_datasets

    schemas = (dataset.schema for _, dataset in sorted(newest_datasets(site).items()))
    return [
        DatasetSummary(
            name=schema.name,
            form=schema.form,
            patients=schema.patients,
            tables={table.name: list(table.columns) for table in schema.tables},
        )
        for schema in schemas
    ]
