"""An MCP client whose tool calls are the run's steps."""

import asyncio

from mcp import Client
from mcp.server import MCPServer
from scripted import read_file, report

from governor import Governor
from governor_adapters.mcp import GovernorMiddleware

server = MCPServer("files")
server.add_tool(read_file)


async def main() -> None:
    client = Client(server, middleware=[GovernorMiddleware()])
    async with Governor().start() as run, client:
        while True:  # stands in for a model that keeps asking for a missing file
            result = await client.call_tool("read_file", {"path": "notes.txt"})
            print([block.text for block in result.content])
    report(run.outcome)


asyncio.run(main())
