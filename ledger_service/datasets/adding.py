"""Adds a dataset version: binds each patient's rows to their consent, and commits the root."""

import secrets
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from ledger_core.commitments import leaves, merkle
from ledger_core.encoding import split
from ledger_core.errors import BadInputError
from ledger_core.evidence.bundle import compress
from ledger_core.evidence.rows import NO_DAY, Days, days_of, encode_rows
from ledger_core.evidence.run import AllRows
from ledger_core.evidence.schema import Schema, schema_hash
from ledger_core.progress import Progress
from ledger_core.rules.forms import Form
from ledger_service.consents.book import in_books
from ledger_service.datasets.options import DatasetOptions, DatasetReport, TableReport
from ledger_service.datasets.reading import collection_period, read_tables
from ledger_service.datasets.store import StoredPatient, settle_datasets, store_dataset
from ledger_service.exchange.dates import DateReader
from ledger_service.exchange.upload import Upload
from ledger_service.publishing.publisher import sending
from ledger_service.site import Site

_CONSENTS = pl.Schema({"number": pl.String, "id": pl.Int64, "first_tag": pl.Binary})


def add_dataset(
    site: Site, uploads: Sequence[Upload], options: DatasetOptions, progress: Progress
) -> DatasetReport:
    form, dates = site.forms.newest(options.form), DateReader(site.zone, options.date_order)
    collected = collection_period(options, dates)
    tables = read_tables(uploads, options, dates, progress)
    site.chain.head(site.number)  # if the chain is down, say so before anything is stored

    numbers = pl.concat(table.patient_numbers.rename("number") for table in tables)
    consents, new_patients = _register(site, form, numbers.unique().to_list(), progress)
    table_schemas = tuple(table.schema for table in tables)
    schema = Schema(
        options.name.lower(), form.name, consents["id"].n_unique(), table_schemas, collected
    )
    days = [days_of(schema, n, table.cells) for n, table in enumerate(tables)]
    rows = pl.concat(
        encode_rows(schema, n, table.cells).rename("") for n, table in enumerate(tables)
    )
    reports = [
        TableReport(
            name=table.schema.name,
            rows=len(table.cells),
            undated_rows=int((own_days == NO_DAY).all(axis=1).sum()),
            columns=list(table.schema.columns),
            dropped=table.dropped,
        )
        for table, own_days in zip(tables, days, strict=True)
    ]
    del tables
    register_version(site, schema, _shards(consents, numbers, rows, np.vstack(days)), progress)
    return DatasetReport(
        name=schema.name, patients=schema.patients, new_patients=new_patients, tables=reports
    )


def register_version(
    site: Site, schema: Schema, shards: Iterator[list[StoredPatient]], progress: Progress
) -> None:
    roots: list[bytes] = []
    compressed = []
    for shard in shards:
        progress("Committing", len(roots) * leaves.SHARD_SIZE, schema.patients)
        roots.append(merkle.root([leaves.dataset_leaf(p.first_tag, p.rows_hash) for p in shard]))
        compressed.append((shard[0].consent_id, compress(shard)))
    root, blind = merkle.root(roots), secrets.token_bytes(32)
    series = site.vault.dataset_series(schema.name)
    with sending(site) as sender:
        sender.publish(progress=progress)
        settle_datasets(site)
        store_dataset(site, root, schema, blind, compressed)
        site.chain.datasets.send(site.key, "register", series, root, schema_hash(blind, schema))
        settle_datasets(site)


def _register(
    site: Site, form: Form, numbers: list[str], progress: Progress
) -> tuple[pl.DataFrame, int]:
    """Each number's consent. One who was never asked gets version 0 alone, and one erased none."""
    parts, never_asked = [], 0
    for book, part in in_books(site, numbers, "Matching patients", progress, with_versions=False):
        kept = [number for number in part if number in book.known or number not in book.erased]
        consents = [book.consent(book.patient(number, register=True), form) for number in kept]
        never_asked += book.consents_added
        ids, tags = [each.id for each in consents], [each.first_tag for each in consents]
        parts.append(pl.DataFrame({"number": kept, "id": ids, "first_tag": tags}, _CONSENTS))
    if (found := pl.concat(parts)).is_empty():
        raise BadInputError("every patient in these files has been erased")
    return found, never_asked


def _shards(
    numbered: pl.DataFrame, numbers: pl.Series, rows: pl.Series, days: Days
) -> Iterator[list[StoredPatient]]:
    # Merged numbers share a consent, and so a leaf.
    consents = numbered.select("id", "first_tag").unique("id").sort("id")
    owned = numbers.to_frame().with_row_index("row").join(numbered, "number").sort("id", "row")
    by_patient, row_counts = owned["row"].to_numpy(), owned["id"].rle().struct["len"].to_numpy()
    stride, done = days[0].nbytes, 0
    for first in range(0, len(consents), leaves.SHARD_SIZE):
        patients = consents.slice(first, leaves.SHARD_SIZE)
        ends = [0, *accumulate(row_counts[first : first + len(patients)].tolist())]
        chosen = by_patient[done : done + ends[-1]]
        done += ends[-1]
        own_rows, own_days = rows.gather(chosen).to_list(), days[chosen].tobytes()
        seeds = split(secrets.token_bytes(32 * len(patients)), 32)
        opened = [
            AllRows(seed, own_days[start * stride : end * stride], own_rows[start:end])
            for seed, (start, end) in zip(seeds, pairwise(ends), strict=True)
        ]
        hashes = [leaves.rows_hash_from_seed(each.seed, each.days, each.rows) for each in opened]
        ids, tags = patients["id"].to_list(), patients["first_tag"].to_list()
        yield list(map(StoredPatient, ids, tags, hashes, opened))
