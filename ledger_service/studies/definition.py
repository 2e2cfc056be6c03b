"""Reads a researcher's study file, and resolves it against a dataset and its form."""

import tomllib
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, get_args

import msgspec

from ledger_core.encoding import Document, pack
from ledger_core.errors import BadInputError
from ledger_core.evidence.schema import Schema, TableSchema
from ledger_core.rules import terminologies
from ledger_core.rules.constraints import Purpose, Use
from ledger_core.rules.evaluator import RULES_VERSION
from ledger_core.workflows.eligibility import eligible
from ledger_core.workflows.steps import NEWEST_STEPS
from ledger_core.workflows.study import Condition, StepCall, Study, TableInput, Test
from ledger_service.consents.requests import STUDY_ID
from ledger_service.exchange.upload import Upload, folded

MAX_STUDY_BYTES = 2**20
MAX_STEPS = 100

_StudyId = Annotated[str, msgspec.Meta(pattern=STUDY_ID.replace("$", r"\Z"))]
_COLUMN_SETTINGS = {"columns", "by", "row", "column", "outcome", "predictors", "categorical"}
_COLUMN_SETTINGS |= {"time", "event"}


class StudyFile(Document, frozen=True):
    id: _StudyId
    title: Annotated[str, msgspec.Meta(min_length=1, max_length=300)]
    purpose: str
    dataset: str
    columns: Annotated[list[str], msgspec.Meta(min_length=1)]
    steps: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1, max_length=MAX_STEPS)]
    summary: str = ""
    diseases: tuple[str, ...] = ()
    commercial: bool | None = None
    regions: tuple[str, ...] = ()
    earlier_data: bool = False
    requires: tuple[str, ...] = ()
    amends: _StudyId | None = None
    retention_years: Annotated[int, msgspec.Meta(ge=1, le=100)] = 10
    eligibility: dict[str, Any] = {}  # noqa: RUF012  (msgspec copies it)


def read_study_file(upload: Upload) -> StudyFile:
    if len(upload.content) > MAX_STUDY_BYTES:
        raise BadInputError(f"{upload.name} is larger than 1 MB")
    try:
        return msgspec.convert(tomllib.loads(upload.text()), StudyFile)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise BadInputError(f"{upload.name}: {error}") from None


def resolve(file: StudyFile, schema: Schema, site: int, amended: tuple[str, ...]) -> Study:
    """`amended` holds the ids of the studies that this one amends, whose opt-outs carry over."""
    columns: dict[str, list[str]] = {}
    for written in file.columns:
        table, column = _locate(schema.tables, written)
        if column not in columns.setdefault(table, []):
            columns[table].append(column)

    used_tables = [table for table in schema.tables if table.name in columns]
    criteria: dict[str, list[Condition]] = {table: [] for table in columns}
    for written, wanted in _flattened(file.eligibility):
        table, column = _locate(used_tables, written)
        criteria[table] += _conditions(column, wanted)

    steps = []
    for number, settings in enumerate(file.steps, 1):
        try:
            steps.append(_step_call(dict(settings), columns))
        except (BadInputError, msgspec.ValidationError) as error:
            raise BadInputError(f"step {number}: {error}") from None
    return Study(
        id=file.id.lower(),
        title=file.title,
        summary=file.summary,
        use=_use(file, amended),
        inputs=tuple(TableInput(t, tuple(columns[t]), tuple(criteria[t])) for t in columns),
        steps=tuple(steps),
        sites=(site,),
        rules_version=RULES_VERSION,
        terminologies_version=terminologies.TERMINOLOGIES_VERSION,
    )


def _use(file: StudyFile, amended: tuple[str, ...]) -> Use:
    purpose: Any = _one_of(get_args(Purpose), file.purpose, "purpose")
    diseases = tuple(code.strip().upper() for code in file.diseases)
    regions = tuple(code.strip().upper() for code in file.regions)
    if (purpose == "disease") != bool(diseases):
        raise BadInputError('`diseases` and purpose = "disease" go together')
    if not all(map(terminologies.is_disease, diseases)):
        raise BadInputError("`diseases` takes ICD-10 codes, such as C34.1 or C00-C97")
    if not all(map(terminologies.is_region, regions)):
        raise BadInputError("`regions` takes countries' two letters, EU or EEA")
    studies = (file.id.lower(), *amended)
    return Use(
        purpose, diseases, file.commercial, regions, file.earlier_data, file.requires, (), studies
    )


def _matches(names: Iterable[str], written: str) -> list[str]:
    names = list(names)
    return [written] if written in names else [n for n in names if folded(n) == folded(written)]


def _one_of(names: Iterable[str], written: object, what: str) -> str:
    names = list(names)
    if len(found := _matches(names, str(written))) != 1:
        raise BadInputError(f"the {what} {written!r} is not one of: {', '.join(names)}")
    return found[0]


def _locate(tables: Iterable[TableSchema], written: str) -> tuple[str, str]:
    """`COLUMN` or `TABLE.COLUMN`. A column's own name may hold a point."""
    tables = list(tables)
    head, _, rest = written.partition(".")
    found = [
        (table.name, column)
        for table in tables
        for column in _matches(table.columns, written)
        or (_matches(table.columns, rest) if folded(head) == folded(table.name) else ())
    ]
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(".".join(each) for each in found)
        raise BadInputError(f"the column {written!r} is ambiguous; write {choices}")
    known = "; ".join(f"{table.name} has {', '.join(table.columns)}" for table in tables)
    raise BadInputError(f"there is no column {written!r}: {known}")


def _flattened(criteria: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """TOML reads the key `visits.age` as a table within a table."""
    for key, wanted in criteria.items():
        if isinstance(wanted, dict) and wanted and wanted.keys().isdisjoint(get_args(Test)):
            if prefix.count(".") > 5:
                raise BadInputError("`eligibility` is nested too deeply")
            yield from _flattened(wanted, f"{prefix}{key}.")
        else:
            yield prefix + key, wanted


def _conditions(column: str, wanted: Any) -> list[Condition]:
    conditions = []
    for written, values in (wanted if isinstance(wanted, dict) else {"in": wanted}).items():
        test: Any = _one_of(get_args(Test), written, "criterion")
        listed = values if isinstance(values, list) else [values]
        if test == "present":
            if values is not True:
                raise BadInputError(f"`present` on {column} can only be true")
            listed = []
        if not all(type(value) in (str, int, float, date) for value in listed):
            raise BadInputError(f"a criterion on {column} takes text, numbers or dates")
        conditions.append(Condition(column, test, tuple(map(str, listed))))
    if not conditions:
        raise BadInputError(f"the criterion on {column} is empty")
    eligible(conditions)  # refuses one that it could not evaluate
    return conditions


def _step_call(settings: dict[str, Any], columns: dict[str, list[str]]) -> StepCall:
    if "use" not in settings:
        raise BadInputError(f"`use` must name one of: {', '.join(NEWEST_STEPS)}")
    kind = NEWEST_STEPS[_one_of(NEWEST_STEPS, settings.pop("use"), "step")]
    if len(columns) > 1 and "table" not in settings:
        raise BadInputError(f"`table` must name one of: {', '.join(columns)}")
    table = _one_of(columns, settings.pop("table", next(iter(columns))), "table")

    def column(written: object) -> str:
        return _one_of(columns[table], written, "column")

    for name in _COLUMN_SETTINGS & settings.keys() & set(kind.__struct_fields__):
        value = settings[name]
        settings[name] = list(map(column, value)) if isinstance(value, list) else column(value)
    step = msgspec.convert(settings, kind).completed(columns[table])
    return StepCall(kind.name, kind.version, table, pack(step))
