import pytest

from tests.support.callers import callers_of
from tests.support.commands import Hospital


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A real server, shared by a module's tests."""
    with callers_of(Hospital(tmp_path_factory.mktemp("served"))) as callers:
        yield callers
