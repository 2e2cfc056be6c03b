from typing import Annotated

import typer

from consent_ledger.commands.shared import Form, Patient, api
from ledger_core.terminal import new_command, say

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
