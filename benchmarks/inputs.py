"""Synthetic consents and visits, three visits a patient."""

from pathlib import Path

import numpy as np
import polars as pl

_HEAD = """\
id = "{0}"
title = "Benchmark"
purpose = "health"
dataset = "visits"
columns = ["sex", "age", "systolic", "days", "died"]

[[steps]]
use = "{0}"
"""
STUDIES = {
    "describe": 'columns = ["sex", "systolic"]',
    "crosstab": 'row = "sex"\ncolumn = "died"',
    "logistic_regression": 'outcome = "died"\npredictors = ["sex", "age", "systolic"]',
    "kaplan_meier": 'time = "days"\nevent = "died"\nby = "sex"',
}


def write_inputs(folder: Path, patients: int) -> None:
    """Of 100 patients, 5 refuse and 3 withdraw. A sixth of the visits precede the consent."""
    draw = np.random.default_rng(1)
    numbers = pl.Series(draw.permutation(patients)).cast(pl.String).str.zfill(9)
    signed = np.datetime64("2018-01-01") + draw.integers(0, 1800, patients)
    lot = draw.random(patients)
    status = np.where(lot < 0.05, "refused", "granted")
    consents = pl.DataFrame({"patient_id": numbers, "status": status, "signed_on": signed})
    withdrawals = consents.with_columns(
        status=pl.lit("withdrawn"), signed_on=signed + draw.integers(1, 700, patients)
    )
    pl.concat([consents, withdrawals.filter(lot > 0.97)]).write_csv(folder / "consents.csv")

    rows = 3 * patients
    owners = draw.permutation(rows) % patients
    age = draw.integers(18, 90, patients)[owners]
    visits = {
        "patient_id": numbers.gather(owners),
        "visited_on": signed[owners] + draw.integers(-200, 1000, rows),
        "sex": np.where(owners % 2, "F", "M"),
        "age": age,
        "systolic": draw.normal(105 + 0.4 * age, 12).round(1),
        "days": draw.integers(1, 3000, rows),
        "died": (draw.random(rows) < age / 200).astype(int),
    }
    pl.DataFrame(visits).write_csv(folder / "visits.csv")
    for name, settings in STUDIES.items():
        (folder / f"{name}.toml").write_text(_HEAD.format(name) + settings + "\n")
