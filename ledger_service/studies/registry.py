"""Registers and accepts studies, on the chain and in the database. Both are safe to repeat."""

import secrets
from dataclasses import dataclass

import sqlalchemy as sa
from msgspec.structs import astuple

from ledger_core.chain.state import NO_HASH
from ledger_core.encoding import Packed, pack, unpack
from ledger_core.errors import BadInputError, NotFoundError
from ledger_core.workflows.study import Study, study_hash
from ledger_service.datasets.store import Dataset, newest_datasets, settle_datasets
from ledger_service.exchange.upload import Upload
from ledger_service.publishing.publisher import sending
from ledger_service.site import Site
from ledger_service.studies.definition import read_study_file, resolve
from ledger_service.studies.tables import studies


class _Registration(Packed, frozen=True):
    study: Study
    blind: bytes
    dataset_name: str
    dataset_root: bytes
    retention_years: int


@dataclass(frozen=True)
class RegisteredStudy:
    id: int
    hash: bytes
    study: Study
    blind: bytes
    dataset_name: str
    dataset_root: bytes
    retention_years: int


def load_study(site: Site, upload: Upload) -> tuple[Study, Dataset]:
    """The study that a file describes, on its dataset's newest version."""
    file, datasets = read_study_file(upload), newest_datasets(site)
    try:
        if (dataset := datasets.get(file.dataset.strip().lower())) is None:
            known = ", ".join(datasets) or "none"
            raise BadInputError(f"there is no dataset {file.dataset!r}; this site has {known}")
        amended = require_study(site, file.amends).study.use.studies if file.amends else ()
        return resolve(file, dataset.schema, site.number, amended), dataset
    except BadInputError as error:
        raise BadInputError(f"{upload.name}: {error}") from None


def register_study(site: Site, upload: Upload) -> RegisteredStudy:
    """Until it is released, a changed study takes the place of the one with its id."""
    with sending(site):
        settle_datasets(site)
        study, dataset = load_study(site, upload)
        years = read_study_file(upload).retention_years
        earlier = find_study(site, study.id)
        state = site.chain.study(earlier.hash) if earlier else None
        if state and state.released_at:
            raise BadInputError(
                f"{upload.name}: the study {study.id} has released its one result. To run it "
                f'again, give it a new id and add amends = "{study.id}"'
            )
        terms = earlier and (earlier.study, earlier.dataset_root, earlier.retention_years)
        if earlier and state and terms == (study, dataset.root, years):
            return earlier

        amends = earlier if state else None
        if amends is None and study.use.studies[1:]:
            amends = require_study(site, study.use.studies[1])
        blind = secrets.token_bytes(32)
        digest = study_hash(blind, study)
        site.chain.studies.send(
            site.key, "register", digest, study.sites, amends.hash if amends else NO_HASH
        )
        # A crash here leaves a hash on the chain that never runs, which harms nobody.
        registration = pack(_Registration(study, blind, dataset.schema.name, dataset.root, years))
        sealed = site.vault.research.seal(registration, digest)
        with site.database.writing() as connection:
            row = {"name": study.id, "hash": digest, "sealed_registration": sealed}
            connection.execute(studies.insert().values(row))
    return require_study(site, study.id)


def accept_study(site: Site, registered: RegisteredStudy) -> None:
    with sending(site):
        if not site.chain.part(registered.hash, site.number).dataset:
            series = site.vault.dataset_series(registered.dataset_name)
            site.chain.studies.send(site.key, "accept", registered.hash, series)


def find_study(site: Site, name: str) -> RegisteredStudy | None:
    query = sa.select(*studies.c["id", "hash", "sealed_registration"])
    newest = query.where(studies.c.name == name.lower()).order_by(studies.c.id.desc())
    with site.database.reading() as connection:
        row = connection.execute(newest).first()
    if row is None:
        return None
    registration = unpack(
        site.vault.research.open(row.sealed_registration, row.hash), _Registration
    )
    return RegisteredStudy(row.id, row.hash, *astuple(registration))


def require_study(site: Site, name: str) -> RegisteredStudy:
    if registered := find_study(site, name):
        return registered
    raise NotFoundError(f"there is no study {name[:64]!r}")


def study_names(site: Site) -> list[str]:
    with site.database.reading() as connection:
        return sorted(connection.scalars(sa.select(studies.c.name).distinct()))
