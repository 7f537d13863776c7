"""Connecting to servers once, for a command."""

import asyncio
from collections import deque

from toolhub.sources.mcp.connection import connect
from toolhub.sources.mcp.server import Server, Unreachable
from toolhub.sources.mcp.sighting import LOG_LINES, Sighting, tidy

AT_ONCE = 4


def look_at(servers: list[Server]) -> list[Sighting]:
    async def all_of_them() -> list[Sighting]:
        turns = asyncio.Semaphore(AT_ONCE)
        return await asyncio.gather(*(_look(server, turns) for server in servers))

    return asyncio.run(all_of_them())


async def _look(server: Server, turns: asyncio.Semaphore) -> Sighting:
    seen, scrub = Sighting(), server.scrubber()
    lines: deque[str] = deque(maxlen=LOG_LINES)
    try:
        async with turns, connect(server, lines.append) as connection:
            seen = Sighting(connection.tools, scrub(connection.identity), "")
    except Unreachable as error:
        if seen.tools is None:
            seen.error = scrub(str(error))
    seen.lines = [tidy(scrub(line)) for line in lines if line]
    return seen
