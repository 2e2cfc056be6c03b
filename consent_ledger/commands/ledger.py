"""The commands about the site's place on the chain."""

import typer

from consent_ledger.commands import forms
from consent_ledger.commands.shared import api
from ledger_core.terminal import AsJson, counted, say, say_json

app = typer.Typer()
app.add_typer(forms.app, name="forms")


@app.command()
def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show how many consent versions are stored, and how many are on the ledger."""
    with api(context) as client:
        ledger = client.get("/ledger")
    if as_json:
        say_json(ledger)
    else:
        say(f"{counted(ledger['stored'], 'version')} stored, {ledger['published']:,} published.")


@app.command()
def publish(context: typer.Context) -> None:
    """Publish what is waiting, as after the chain was unreachable."""
    with api(context) as client:
        ledger = client.work("/ledger/publications")
    say(f"The ledger has {counted(ledger['published'], 'version')} of this site's consents.")


@app.command()
def settle(context: typer.Context, as_json: AsJson = False) -> None:
    """Declare lost what the chain has and a restored database lacks, and say whom to ask again."""
    from ledger_service.publishing.reports import LossReport

    with api(context) as client:
        report = client.work("/ledger/losses")
    if as_json:
        say_json(report)
    else:
        say(*LossReport(**report).lines())
