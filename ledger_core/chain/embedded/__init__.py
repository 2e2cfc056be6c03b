"""A one-node chain in a SQLite file. It is the only importer of py-evm."""

import sys

# py-evm raises Python's recursion limit so far that deeply nested input would overflow the stack
# and kill the process. Our contracts nest two calls deep, and need none of that.
_limit = sys.getrecursionlimit()
import eth.vm.forks  # noqa: E402, F401

sys.setrecursionlimit(_limit)
