"""The site's consent forms. Each version stays stored, because statements name it by hash."""

import sqlalchemy as sa

from ledger_core.encoding import pack, unpack
from ledger_core.errors import BadInputError
from ledger_core.rules.forms import Form, form_hash
from ledger_service.consents.tables import forms


class Forms:
    def __init__(self, connection: sa.Connection) -> None:
        stored = connection.scalars(sa.select(forms.c.definition).order_by(forms.c.version))
        self.by_hash = {form_hash(form): form for form in (unpack(each, Form) for each in stored)}
        self._newest = {form.name: form for form in self.by_hash.values()}

    def newest(self, name: str) -> Form:
        if form := self._newest.get(name.lower()):
            return form
        raise BadInputError(f"there is no such form; this site has {', '.join(self.names())}")

    def names(self) -> list[str]:
        return sorted(self._newest)

    def versions_of(self, name: str) -> tuple[Form, ...]:
        return tuple(form for form in self.by_hash.values() if form.name == name)


def store_form(connection: sa.Connection, form: Form) -> None:
    row = {"name": form.name, "version": form.version, "definition": pack(form)}
    connection.execute(forms.insert().values(row))
