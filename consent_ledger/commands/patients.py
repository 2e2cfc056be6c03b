from pathlib import Path
from typing import Annotated

import typer

from consent_ledger.commands.shared import Encoding, Form, Patient, api
from ledger_core.terminal import AsJson, counted, new_command, say, say_json

app = new_command("Register patients, who then have a pseudonym and permit nothing.")


@app.command()
def register(
    context: typer.Context,
    patient: Patient,
    form: Form,
    name: Annotated[str | None, typer.Option(help="Stored encrypted.")] = None,
    born_on: Annotated[str | None, typer.Option(metavar="DATE", help="Stored encrypted.")] = None,
) -> None:
    """Register one patient and print their pseudonym. Asking again gives the same."""
    with api(context) as client:
        body = {"patient": patient, "form": form, "name": name, "born_on": born_on}
        say(client.post("/patients", body)["pid"])
        client.publish()


@app.command("import")
def import_(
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
