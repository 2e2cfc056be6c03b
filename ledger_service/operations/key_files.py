"""Checks the keys' files. It needs no open site, because a site with a bad key does not open."""

from collections.abc import Iterator

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ledger_core.errors import BadInputError
from ledger_service.folder import SiteFolder, read_key

REMEDY = "Put the files back from the keys' backup, and let only the site's own user read them."


def key_file_faults(folder: SiteFolder) -> Iterator[str]:
    needed = (folder.master_key, folder.chain_key, folder.ca_key, folder.ca_certificate)
    if missing := [f"{path} is missing" for path in needed if not path.is_file()]:
        yield from missing
        return
    for path in folder.keys.iterdir():
        if path.is_file() and path.stat().st_mode & 0o077:
            yield f"{path} is open to other users"
    for path in (folder.master_key, folder.chain_key):
        try:
            read_key(path)
        except BadInputError as error:
            yield error.message
    try:
        key = load_pem_private_key(folder.ca_key.read_bytes(), None)
        certificate = x509.load_pem_x509_certificate(folder.ca_certificate.read_bytes())
    except (ValueError, TypeError):
        yield f"{folder.ca_key} or {folder.ca_certificate} is damaged"
    else:
        if key.public_key() != certificate.public_key():
            yield f"{folder.ca_key} is not the key of {folder.ca_certificate}"
