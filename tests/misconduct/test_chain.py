"""Check 1: a wrong chain, and nodes that do not tell all."""

import json
import shutil
from contextlib import closing, contextmanager

import pytest

from ledger_core.chain.consortium import deployment_of
from ledger_core.chain.contract import Contract
from ledger_core.chain.node import RpcError, connect
from ledger_core.encoding import to_json
from tests.support.commands import Hospital
from tests.support.nodes import proxy


def edit_trust(hospital, **changes):
    edited = json.loads(hospital.trust.read_text()) | changes
    hospital.trust = hospital.file("trust.json", json.dumps(edited))


@contextmanager
def node_with(hospital, **overrides):
    """The site's chain behind a URL. An override gets the honest node's method to call."""
    with closing(connect(str(hospital.path / "chain.sqlite"))) as node:

        def answer(method, *params):
            def honest(*own):
                return node.request(method, *(own or params))

            return overrides[method](honest, *params) if method in overrides else honest()

        with proxy(answer) as url:
            yield "--chain", url


@pytest.fixture
def busy(stocked):
    for patient in "uvwxyz":
        stocked("consents", "grant", patient, "--form", "research")
    stocked("consents", "withdraw", "anna")
    stocked.run()
    return stocked


def test_another_chain(stocked, caught, tmp_path_factory):
    stocked.run()
    other = Hospital(tmp_path_factory.mktemp("other"))
    report = caught("wrong_chain", options=("--chain", other.path / "chain.sqlite"))
    assert [check["status"] for check in report["checks"][1:]] == ["incomplete"] * 6


def test_a_withdrawal_that_a_checkpoint_pinned_is_rolled_back(stocked, caught):
    stocked.run()
    bundle, before = stocked.export(), shutil.copytree(stocked.path, stocked.folder / "before")
    stocked("consents", "withdraw", "anna")
    edit_trust(stocked, checkpoint=stocked.verify(bundle).json["checkpoint"])
    stocked.path = before
    rolled_back = ("--chain", before / "chain.sqlite")
    assert stocked.verify(bundle, *rolled_back, expect=3).json["verdict"] == "incomplete"
    stocked("consents", "grant", "other", "--form", "research")
    caught("rewritten_chain", bundle=bundle, options=rolled_back)


def test_other_code_at_a_contracts_address(stocked, caught):
    stocked.run()
    with node_with(stocked, eth_getCode=lambda honest, *_: honest() + "00") as options:
        caught("wrong_contract", options=options)


def test_studies_that_read_another_consent_log(stocked, caught):
    stocked.run()
    with stocked.open() as site:
        spare = Contract.deploy(
            site.chain.node, site.key, "ConsentLog", site.chain.sites.address, 1
        )
        contracts = json.loads(to_json(site.trust.contracts))
        contracts["consents"] = json.loads(to_json(deployment_of(spare)))
    edit_trust(stocked, contracts=contracts)
    caught("wrong_contract")


def test_a_trust_file_that_vouches_for_unknown_code(stocked):
    stocked.run()
    contracts = json.loads(stocked.trust.read_text())["contracts"]
    edit_trust(stocked, contracts=contracts | {"sites": contracts["datasets"]})
    assert "not a build" in stocked.verify(expect=3).json["obstacle"]


def test_a_node_that_alters_an_entry(busy, caught):
    def altered(honest, _query):
        return [log | {"data": log["data"][:350] + "0000" + log["data"][354:]} for log in honest()]

    with node_with(busy, eth_getLogs=altered) as options:
        caught("altered_log", options=options)


def test_a_node_that_drops_one_log(busy):
    dropped = []

    def without_the_withdrawal(honest, _query):
        dropped.append(honest()[-1] if not dropped else dropped[0])
        return [log for log in honest() if log not in dropped]

    with node_with(busy, eth_getLogs=without_the_withdrawal) as options:
        report = busy.verify(None, *options, expect=3).json
    assert "does not return the consent entries" in report["obstacle"]
    assert {check["status"] for check in report["checks"]} == {"incomplete"}


def refusing_wide_ranges(honest, query):
    if int(query["toBlock"], 16) - int(query["fromBlock"], 16) > 2:
        raise RpcError("Requested range exceeds maximum RPC range limit")
    return honest()


@pytest.mark.parametrize(
    "logs", [refusing_wide_ranges, lambda honest, _: honest()[:2], lambda honest, _: honest()[-2:]]
)
def test_a_node_that_caps_logs_and_has_long_extra_data_is_read_in_full(busy, logs):
    def qbft(honest, *_):
        return honest() | {"extraData": "0x" + "ab" * 700}

    with node_with(busy, eth_getLogs=logs, eth_getBlockByNumber=qbft) as options:
        assert busy.verify(None, *options).json["verdict"] == "pass"


@pytest.mark.parametrize(
    "method", ["eth_chainId", "eth_call", "eth_getBlockByNumber", "eth_getLogs"]
)
def test_a_node_that_answers_nonsense(busy, method):
    with node_with(busy, **{method: lambda *_: {"nonsense": []}}) as options:
        assert busy.verify(None, *options, expect=3).json["verdict"] == "incomplete"
