import asyncio
from unittest.mock import Mock, call

from consent_ledger.joined_writes import JoinedWrites


def test_writes_are_joined_in_pairs_and_none_is_left_behind():
    async def write(transport):
        joined = JoinedWrites(transport)
        for part in (b"head", b"body", b"lone"):
            joined.write(part)
        await asyncio.sleep(0)
        joined.write(b"last")
        joined.close()

    transport = Mock(is_closing=lambda: False)
    asyncio.run(write(transport))
    assert transport.method_calls == [
        *map(call.write, [b"headbody", b"lone", b"last"]),
        call.close(),
    ]
