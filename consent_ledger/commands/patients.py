from typing import Annotated

import typer

from consent_ledger.commands.shared import Form, Patient, api
from ledger_core.terminal import AsJson, new_command, say, say_json

app = new_command("Register, find, merge and erase patients.")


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


@app.command()
def find(context: typer.Context, pid: Annotated[str, typer.Argument(help="A pseudonym.")]) -> None:
    """Print the number of the patient behind a pseudonym."""
    with api(context) as client:
        say(client.post("/patients/find", {"pid": pid})["patient"])


@app.command()
def merge(
    context: typer.Context,
    patient: Patient,
    duplicate: Annotated[str, typer.Argument(help="The same person's other number.")],
) -> None:
    """Make two numbers one patient, for good. Their statements then count together."""
    with api(context) as client:
        client.post("/patients/merges", {"patient": patient, "duplicate": duplicate})
        say("Both numbers now mean one patient.")
        client.publish()


@app.command()
def died(
    context: typer.Context, patient: Patient, on: Annotated[str, typer.Option(metavar="DATE")]
) -> None:
    """Record a death. Each form says whether its consents outlive the patient."""
    with api(context) as client:
        client.post("/patients/deaths", {"patient": patient, "died_on": on})
        say("The death is recorded.")
        client.publish()


@app.command()
def erase(
    context: typer.Context,
    patient: Patient,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Destroy a patient's identity, consents and rows, for good."""
    if not yes:
        typer.confirm("This cannot be undone. Erase the patient?", abort=True, err=True)
    with api(context) as client:
        report = client.post("/patients/erasures", {"patient": patient})
        if as_json:
            say_json(report)
        else:
            say("The patient is erased. Backups hold them until you delete those.")
            for archive in report["retained"]:
                what = "rows and consent" if archive["has_rows"] else "consent"
                say(f"  The study {archive['study']} keeps their {what} until {archive['until']}.")
        client.publish()
