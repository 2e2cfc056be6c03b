"""The commands that move files in and out, under `consents` and `patients`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from consent_ledger.commands import consents, patients
from consent_ledger.commands.shared import Encoding, Form, Order, api
from ledger_core.errors import BadInputError, UnavailableError
from ledger_core.terminal import AsJson, counted, say, say_json


@consents.app.command("import")
def import_consents(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="CSV files.")],
    form: Form,
    date_order: Order = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Import consents. One bad row refuses every file, and a second import changes nothing.

    The columns are patient_id, status (granted, refused or withdrawn) and signed_on, and
    optionally valid_until and earlier_data (yes or no).
    """
    fields = {"form": form, "date_order": date_order, "encoding": encoding}
    with api(context) as client:
        try:
            report = client.work("/consents/imports", {"files": files}, fields)
        except BadInputError:
            with suppress(UnavailableError):
                client.publish()  # the holds, if there are any
            raise
        if as_json:
            say_json(report)
        else:
            say(
                f"Stored {counted(report['statements_stored'], 'statement')} for "
                f"{counted(report['patients'], 'patient')} ({report['new_patients']:,} new); "
                f"{report['statements_known']:,} were known already."
            )
            if report["denies_without_grant"]:
                unmatched = counted(report["denies_without_grant"], "patient")
                say(f"{unmatched} refused or withdrew, and had no consent on record.")
            if report["unread_columns"]:
                say(f"Columns not read: {', '.join(report['unread_columns'])}.")
        client.publish()


@patients.app.command("import")
def import_patients(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A table with a column of patient numbers.")],
    form: Form,
    id_column: Annotated[str | None, typer.Option(help="Default: patient_id.")] = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Register every patient of a CSV file. Only the id column is read."""
    fields = {"form": form, "id_column": id_column, "encoding": encoding}
    with api(context) as client:
        report = client.work("/patients/imports", {"file": [file]}, fields)
        if as_json:
            say_json(report)
        else:
            say(f"Read {counted(report['patients'], 'patient')}, {report['new_patients']:,} new.")
        client.publish()
