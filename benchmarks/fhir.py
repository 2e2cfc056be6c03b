"""Time a FHIR import beside the time to parse its file alone, and print a Markdown table."""

import argparse
import contextlib
import json
import random
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import ijson
import msgspec

from benchmarks.commands import SITE, timed
from ledger_core.rules.forms import mii_code

_YEARS = {2: 30, 3: 30, 4: 30, 5: 30, 6: 5, 7: 30, 8: 30, 9: 30, 19: 5, 20: 30, 22: 30, 45: 30}
_MII = "https://www.medizininformatik-initiative.de/fhir/modul-consent"


def _concept(system: str, code: str, display: str) -> dict[str, object]:
    return {"coding": [{"system": system, "code": code, "display": display}]}


def synthetic_consents(count: int) -> Iterator[str]:
    """Like the MII's: twelve provisions, each with a time of day. One in twenty denies."""
    draw = random.Random(1)
    system = f"urn:oid:{mii_code(0).removesuffix('.0')}"
    for number in range(count):
        day = date(2018, 1, 1) + timedelta(draw.randrange(1800))
        clock = f"T{draw.randrange(8, 18):02}:{draw.randrange(60):02}:{draw.randrange(60):02}+01:00"
        periods = {
            years: {"start": f"{day}{clock}", "end": f"{day + timedelta(365 * years)}{clock}"}
            for years in (5, 30)
        }
        rules = [
            {
                "type": "permit" if number % 20 else "deny",
                "period": periods[years],
                "code": [_concept(system, mii_code(code), f"Synthetic policy number {code}")],
            }
            for code, years in _YEARS.items()
        ]
        scopes = "http://terminology.hl7.org/CodeSystem/consentscope"
        yield json.dumps(
            {
                "resourceType": "Consent",
                "id": str(uuid.UUID(int=draw.getrandbits(128))),
                "meta": {"profile": [f"{_MII}/StructureDefinition/mii-pr-consent-einwilligung"]},
                "status": "active",
                "scope": _concept(scopes, "research", "Research"),
                "category": [_concept("http://loinc.org", "57016-8", "Privacy policy")],
                "patient": {"reference": f"Patient/{number:09}"},
                "dateTime": f"{day}{clock}",
                "policy": [{"uri": "urn:oid:2.16.840.1.113883.3.1937.777.24.2.1791"}],
                "provision": {"type": "deny", "period": periods[30], "provision": rules},
            }
        )


def write_file(path: Path, count: int) -> None:
    with path.open("w") as file:
        if path.suffix == ".ndjson":
            file.writelines(f"{line}\n" for line in synthetic_consents(count))
            return
        file.write('{"resourceType": "Bundle", "type": "collection", "entry": [')
        for number, line in enumerate(synthetic_consents(count)):
            file.write(f'{"," if number else ""}\n{{"resource": {line}}}')
        file.write("]}")


def seconds_to_parse(path: Path) -> float:
    """With the parser that the import uses."""
    started = time.perf_counter()
    with path.open("rb") as file:
        by_line = path.suffix == ".ndjson"
        for _ in map(msgspec.json.decode, file) if by_line else ijson.items(file, "entry.item"):
            pass
    return time.perf_counter() - started


def main(count: int, suffixes: list[str]) -> None:
    print(f"{count:,} consents\n")
    print("| File | MB | Parsing alone, s | Import, s | Consents a second | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for suffix in suffixes:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write_file(path := Path(f"consents.{suffix}"), count)
            timed("consent-ledger", "init", "site", "--name", "Benchmark")
            parsing = seconds_to_parse(path)
            seconds, peak = timed(*SITE, "consents", "import", path.name, "--form", "mii")
            timed(*SITE, "consents", "check", "000000001", "--form", "mii")
            print(
                f"| {suffix} | {path.stat().st_size / 2**20:,.0f} | {parsing:.1f} | {seconds:.1f} "
                f"| {count / seconds:,.0f} | {peak:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--consents", type=int, default=300_000)
    parser.add_argument("--only", choices=["ndjson", "json"])
    arguments = parser.parse_args()
    main(arguments.consents, [arguments.only] if arguments.only else ["ndjson", "json"])
