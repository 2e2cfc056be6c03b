"""The commands that decide who may call the API."""

from pathlib import Path
from typing import Annotated

import typer

from consent_ledger.commands.shared import site_path
from ledger_core.terminal import say

app = typer.Typer()


@app.command()
def certificate(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The system or person that will hold it.")],
    out: Annotated[Path, typer.Option(help="The PEM file for the key and certificate.")],
    days: Annotated[int, typer.Option(min=1, max=825)] = 365,
) -> None:
    """Issue a client certificate. Its holder may use the whole API until it expires."""
    from ledger_core.files import write_whole
    from ledger_service.folder import SiteFolder
    from ledger_service.identity.authority import Authority

    folder = SiteFolder(site_path(context))
    folder.read_settings()
    write_whole(out, Authority(folder).issue_client(name, days))
    say(f"Wrote {out}. It holds a private key.")
