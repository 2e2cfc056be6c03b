"""The API keeps to its OpenAPI description, and serves it without any other host."""

import re
import subprocess

import pytest

from tests.support.commands import CONSENTS, Hospital
from tests.support.environment import COMMANDS


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    hospital = Hospital(tmp_path_factory.mktemp("served"))
    hospital.import_consents(CONSENTS)
    hospital.add_visits()
    hospital.run()
    with hospital.serving() as (hospital.url, _):
        yield hospital


def test_the_manual_loads_only_from_the_site(served):
    with served.client(served.url) as client:
        page = client.get("/docs").raise_for_status()
        links = set(re.findall(r'(?:src|href)="(.*?)"', page.text)) - {"data:,"}
        assert len(links) == 3
        assert all(link.startswith("/docs/") and client.get(link).is_success for link in links)
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_each_operation_describes_its_callers_and_problems(served):
    with served.client(served.url) as client:
        description = client.get("/openapi.json").json()
    paths, components = description["paths"], description["components"]
    assert paths["/ready"]["get"]["security"] == []
    check = paths["/api/v1/consents/check"]["post"]
    schemes = [components["securitySchemes"][name] for each in check["security"] for name in each]
    assert [scheme["type"] for scheme in schemes] == ["mutualTLS", "http"]
    for status in ("401", "403", "422", "503"):
        described = components["responses"][check["responses"][status]["$ref"].rpartition("/")[2]]
        assert list(described["content"]) == ["application/problem+json"]


def test_schemathesis_finds_no_server_error(served):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [
        *(COMMANDS / "schemathesis", "run", f"{served.url}/openapi.json", "--checks", checks),
        *("--tls-verify", served.path / "ca.pem"),
        *("--request-cert", served.path / "keys" / "administrator.pem"),
        *("--phases", "fuzzing", "--max-examples", "10", "--seed", "1", "--no-shrink"),
        *("--suppress-health-check", "all"),
    ]
    done = subprocess.run(command, cwd=served.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    served("doctor")
