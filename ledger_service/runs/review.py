"""Looks again at the rows that a run used, in the light of later versions and later days."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa

from ledger_core.commitments.entries import Opening
from ledger_core.commitments.leaves import SHARD_SIZE
from ledger_core.evidence.schema import Schema
from ledger_core.workflows.cohort import Judge, ShardRows, permitted_rows
from ledger_core.workflows.study import Study
from ledger_service.consents.histories import load_versions
from ledger_service.consents.tables import consents, versions
from ledger_service.runs.archive import Archive
from ledger_service.site import Site


@dataclass
class Review:
    """Patients are named by their place in the dataset."""

    later_versions: dict[int, list[Opening]] = field(default_factory=dict)
    no_longer_permitted: set[int] = field(default_factory=set)


def review(
    site: Site,
    archive: Archive,
    study: Study,
    schema: Schema,
    positions: range,
    days: Sequence[int],
    *,
    whole: bool,
) -> Review:
    """Judges on each of `days`. Unless `whole`, only consents with a version in `positions`."""
    starts = archive.first_consent_ids()
    changed: dict[int, dict[bytes, int]] = {n: {} for n in range(len(starts)) if whole}
    for consent_id, first_tag in _changed_consents(site, schema.form, positions):
        if consent_id >= starts[0]:
            changed.setdefault(bisect_right(starts, consent_id) - 1, {})[first_tag] = consent_id

    judges = [Judge(site.forms.versions_of(schema.form), study.use, day) for day in days]
    found = Review()
    for number, ids_by_tag in changed.items():
        shard = archive.shard(number)
        places = [n for n, patient in enumerate(shard) if whole or patient.first_tag in ids_by_tag]
        patients = [shard[place] for place in places]
        tags = [patient.first_tag for patient in patients if patient.first_tag in ids_by_tag]
        with site.database.reading() as connection:
            ids = [ids_by_tag[tag] for tag in tags]
            loaded = load_versions(connection, site.vault, ids, positions.stop)
        newer = dict(zip(tags, loaded, strict=True))
        histories = [newer.get(patient.first_tag, patient.versions) for patient in patients]

        first_place = number * SHARD_SIZE
        for place, patient, history in zip(places, patients, histories, strict=True):
            if later := history[len(patient.versions) :]:
                found.later_versions[first_place + place] = later
        rows = ShardRows(schema, patients)
        for judge in judges:
            coverages = list(map(judge.coverage, histories))
            lapsed = rows.used & ~permitted_rows(schema, coverages, rows.owners, rows.days)
            found.no_longer_permitted.update(
                first_place + places[owner] for owner in np.unique(rows.owners[lapsed])
            )
    return found


def _changed_consents(site: Site, form: str, positions: range) -> Iterable[tuple[int, bytes]]:
    position = versions.c.position
    touched = sa.select(versions.c.consent_id).where(
        position >= positions.start, position < positions.stop
    )
    query = sa.select(consents.c.id, consents.c.first_tag).where(
        consents.c.id.in_(touched), consents.c.form == form
    )
    with site.database.reading() as connection:
        return [(consent_id, first_tag) for consent_id, first_tag in connection.execute(query)]
