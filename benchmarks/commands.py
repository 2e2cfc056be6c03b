"""Time each command as a user runs it, and print the figures as a Markdown table."""

import argparse
import itertools
import multiprocessing
import os
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import chdir, closing, contextmanager, nullcontext
from functools import partial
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


def api_rates(patients: int) -> Iterator[tuple[str, str, float]]:
    """Each load's name, its baseline, and its rate: first alone, then while studies run."""
    context = ssl.create_default_context(cafile="site/ca.pem")
    context.load_cert_chain("site/keys/administrator.pem")
    numbers = (f"{n * 7919 % patients:09}" for n in range(API_REQUESTS))
    checks: list[dict[str, object]] = [{"patient": n, "form": "research"} for n in numbers]
    command = [str(COMMANDS / SITE[0]), *SITE[1:], "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1] if server.stdout else ""
            load = partial(requests_per_second, url, context)
            load("/api/v1/consents/check", checks[: API_REQUESTS // 4])  # while it starts up
            for when, busy in (("", nullcontext()), (", while studies run", studies_running())):
                answers = {"form": "research", "answers": {"research": True}}
                grants: list[dict[str, object]] = [
                    {**answers, "patient": f"new{n}{when}"} for n in range(API_REQUESTS)
                ]
                with busy:
                    yield f"grants{when}", "W", load("/api/v1/consents/statements", grants)
                    yield f"checks{when}", "R", load("/api/v1/consents/check", checks)
        finally:
            server.terminate()


@contextmanager
def studies_running() -> Iterator[None]:
    """One after another, for as long as the block lasts."""
    done, text = threading.Event(), Path("describe.toml").read_text()

    def run_studies() -> None:
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            Path("busy.toml").write_text(text.replace('id = "describe"', f'id = "busy{number}"'))
            timed(*SITE, "studies", "run", "busy.toml")

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_studies)
        try:
            yield
        finally:
            done.set()
        running.result()


def main(patients: int, database: str | None) -> None:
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

    settings = ("--name", "Benchmark", "--timezone", "Europe/Berlin")
    timed(
        "consent-ledger", "init", "site", *settings, *(("--database", database) if database else ())
    )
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
    for name, unit, rate in api_rates(patients):
        print(
            f"| API, {CLIENTS} clients: {name} | {rate:,.0f}/s, {rate / units[unit]:.1f} {unit} |"
        )
    print(f"| Gas an entry, in a full batch | {gas_per_entry():,.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--database", metavar="URL", help="an empty PostgreSQL database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(options.patients, options.database)
