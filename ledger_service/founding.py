"""Makes a new site, and a consortium with that site as its first member."""

import secrets
import tempfile
import zoneinfo
from contextlib import closing
from pathlib import Path

from ledger_core.chain.consortium import Consortium
from ledger_core.chain.embedded.evm import create_chain
from ledger_core.chain.keys import ChainKey
from ledger_core.chain.node import connect, is_url
from ledger_core.encoding import to_json
from ledger_core.errors import BadInputError
from ledger_core.files import write_whole
from ledger_core.rules.forms import BUILT_IN_FORMS
from ledger_service.consents.forms import store_form
from ledger_service.database import Database
from ledger_service.folder import Settings, SiteFolder
from ledger_service.identity.access_log import start_log
from ledger_service.identity.authority import CLIENT_DAYS, Authority, new_request
from ledger_service.identity.certificates import issue_certificate
from ledger_service.identity.roles import Holder, Role
from ledger_service.vault import KEY_SIZE, Vault, create_data_keys

MAX_NAME_BYTES = 200


def found_site(
    path: Path,
    name: str,
    timezone: str,
    chain_url: str | None = None,
    chain_secret: bytes | None = None,
) -> Settings:
    """The folder appears whole or not at all. Without `chain_url` it holds the chain too."""
    name, path = name.strip(), path.resolve()
    if not name or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise BadInputError(f"a site's name is one line of up to {MAX_NAME_BYTES} characters")
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones() - {"localtime"}}
    if timezone.lower() not in zones:
        raise BadInputError(f"{timezone} is not a time zone; name one such as Europe/Berlin")
    if chain_url is not None and not is_url(chain_url):
        raise BadInputError("a node's address begins with http:// or https://")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise BadInputError(f"{path} exists and is not empty; a site needs a folder of its own")

    # Built inside the folder, which may be a mount point, and moved up with the settings last.
    is_new = not path.exists()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    final = SiteFolder(path)
    try:
        with tempfile.TemporaryDirectory(dir=path) as scratch:
            draft = SiteFolder(Path(scratch))
            key = ChainKey(chain_secret)
            settings = _build(
                draft, name, zones[timezone.lower()], key, chain_url or str(final.chain)
            )
            for file in sorted(draft.path.iterdir(), key=draft.settings.__eq__):
                file.rename(path / file.name)
    except BaseException:
        if is_new:
            path.rmdir()
        raise
    path.chmod(0o700)
    return settings


def _build(folder: SiteFolder, name: str, timezone: str, key: ChainKey, chain: str) -> Settings:
    folder.keys.mkdir(mode=0o700)
    master_key = secrets.token_bytes(KEY_SIZE)
    write_whole(folder.master_key, master_key.hex().encode())
    write_whole(folder.chain_key, key.secret.hex().encode())
    authority = Authority.create(folder, name)
    private_key, request = new_request()

    with closing(Database(folder.database)) as database, database.writing() as connection:
        create_data_keys(connection, master_key)
        vault = Vault(connection, master_key)
        start_log(connection, vault)
        holder = Holder("administrator", Role.ADMINISTRATOR)
        issued = issue_certificate(connection, vault, authority, holder, request, CLIENT_DAYS)
        write_whole(folder.administrator, private_key + issued.pem.encode())
        for form in BUILT_IN_FORMS:
            store_form(connection, form)

    if not is_url(chain):
        create_chain(folder.chain)
    with closing(connect(chain if is_url(chain) else str(folder.chain))) as node:
        consortium = Consortium.found(node, chain, key)
        number = consortium.admit(key, key, name, timezone, authority.fingerprint)
        deadline = consortium.publication_deadline()
    settings = Settings("consent-ledger/site/1", name, number, timezone, deadline)
    write_whole(folder.trust, to_json(consortium.trust))
    write_whole(folder.settings, to_json(settings))
    return settings
