"""Puts an older state of the database back, as an operator's own tools would."""

from ledger_service.database import metadata
from ledger_service.publishing.tables import mark_restored


def remembered(hospital):
    with hospital.open() as site, site.database.reading() as connection:
        tables = {
            t: connection.execute(t.select()).mappings().all() for t in metadata.sorted_tables
        }

    def go_back(marked=False):
        with hospital.open() as site, site.database.writing() as connection:
            for table in reversed(tables):
                connection.execute(table.delete())
            for table, rows in tables.items():
                if rows:
                    connection.execute(table.insert(), list(map(dict, rows)))
            if marked:
                mark_restored(connection)

    return go_back
