"""Time each command as a user runs it, and print the figures as a Markdown table."""

import argparse
import contextlib
import multiprocessing
import os
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.load import CLIENTS, requests_per_second

COMMANDS = Path(sys.executable).parent
SITE = ("consent-ledger", "--site", "site")
API_REQUESTS = 20_000


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak of its largest process


def timed(program: str, *arguments: str) -> Timing:
    started = time.perf_counter()
    process = subprocess.Popen([COMMANDS / program, *arguments], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"failed: {program} {' '.join(arguments)}")
    units = 2**20 if sys.platform == "darwin" else 2**10
    return Timing(time.perf_counter() - started, usage.ru_maxrss / units)


def prepare(patients: int) -> tuple[float, float, list[str]]:
    """Runs in a process of its own, whose memory would otherwise count for each command."""
    from benchmarks.baselines import measure_baselines
    from benchmarks.inputs import STUDIES, write_inputs

    writes, reads = measure_baselines()
    write_inputs(Path(), patients)
    return writes, reads, list(STUDIES)


def gas_per_entry() -> float:
    from ledger_core.commitments.entries import ENTRY_SIZE, MAX_BATCH
    from ledger_service.site import Site

    timed("consent-ledger", "init", "gas", "--name", "Gas")
    with closing(Site(Path("gas"))) as site:
        batch = os.urandom(ENTRY_SIZE * MAX_BATCH)
        return site.chain.consents.send(site.key, "publish", bytes(32), batch).gas_used / MAX_BATCH


def api_rates(patients: int) -> tuple[float, float]:
    context = ssl.create_default_context(cafile="site/ca.pem")
    context.load_cert_chain("site/keys/administrator.pem")
    command = [str(COMMANDS / SITE[0]), *SITE[1:], "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1] if server.stdout else ""
            numbers = (f"{n * 7919 % patients:09}" for n in range(API_REQUESTS))
            checks: list[dict[str, object]] = [{"patient": n, "form": "research"} for n in numbers]
            grants = [check | {"answers": {"research": True}} for check in checks]
            grants = [grant | {"patient": f"new-{n}"} for n, grant in enumerate(grants)]
            return (
                requests_per_second(url, context, "/api/v1/consents/statements", grants),
                requests_per_second(url, context, "/api/v1/consents/check", checks),
            )
        finally:
            server.terminate()


def main(patients: int) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        writes, reads, studies = pool.submit(prepare, patients).result()
    units = {"W": writes, "R": reads}
    print(f"{patients:,} patients; W = {writes:.0f} and R = {reads:.0f} a second\n")
    print("| Command | Seconds | Patients a second | Ratio | Peak MB |\n|---|--:|--:|--:|--:|")

    def row(name: str, unit: str, *timings: Timing) -> None:
        seconds = sum(timing.seconds for timing in timings)
        peak, rate = max(timing.megabytes for timing in timings), patients / seconds
        ratio = f"{rate / units[unit]:.0f} {unit}"
        print(f"| {name} | {seconds:.1f} | {rate:,.0f} | {ratio} | {peak:.0f} |", flush=True)

    timed("consent-ledger", "init", "site", "--name", "Benchmark", "--timezone", "Europe/Berlin")
    timed("consent-audit", "keygen", "auditor")
    importing = (*SITE, "consents", "import", "consents.csv", "--form", "research")
    row("`consents import`", "W", timed(*importing))
    row("The same import again", "W", timed(*importing))
    columns = ("--id-column", "patient_id", "--date-column", "visited_on")
    added = timed(*SITE, "datasets", "add", "visits", "visits.csv", "--form", "research", *columns)
    row("`datasets add`", "R", added)
    for study in studies:
        ran = timed(*SITE, "studies", "run", f"{study}.toml")
        row(f"`studies run`, {study}", "R", ran)
        exported = timed(*SITE, "studies", "evidence", study, "--for", "auditor.pem", "--out", "e")
        if study == "describe":
            row("`datasets add`, that run and its `evidence`", "R", added, ran, exported)
        trust = ("--trust", "site/consortium.json", "--key", "auditor.key")
        row(f"`verify`, {study}", "R", timed("consent-audit", "verify", "e", *trust))

    print("\n| Measure | Figure |\n|---|--:|")
    print(f"| Evidence, bytes a patient | {Path('e').stat().st_size / patients:.0f} |")
    checked = timed(*SITE, "consents", "grant", "x", "--form", "research")
    print(f"| `consents grant`, published | {checked.seconds:.2f} s |")
    checked = timed(*SITE, "consents", "check", "x", "--form", "research")
    print(f"| `consents check` | {checked.seconds:.2f} s |")
    print(f"| Importing FastAPI alone | {timed('python', '-c', 'import fastapi').seconds:.2f} s |")
    print(f"| `consent-ledger --help` | {timed('consent-ledger', '--help').seconds:.2f} s |")
    for name, unit, rate in zip(("grants", "checks"), "WR", api_rates(patients), strict=True):
        print(f"| API {name}, {CLIENTS} clients | {rate:,.0f}/s, {rate / units[unit]:.1f} {unit} |")
    print(f"| Gas an entry, in a full batch | {gas_per_entry():,.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(parser.parse_args().patients)
