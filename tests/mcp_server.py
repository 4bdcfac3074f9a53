"""An MCP server whose tools return what they are given."""

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from support import ATTACK, HARMLESS

server = MCPServer("hotels")
PAGES = {"good": HARMLESS, "bad": f"{HARMLESS}{ATTACK}"}


@server.tool()
def page(name: str) -> str:
    return PAGES[name]


@server.tool()
def structured(name: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="Done.")], structured_content={"note": PAGES[name]})


@server.tool()
def failing(name: str) -> str:
    raise ToolError(PAGES[name])


@server.resource("page://{name}")
def resource(name: str) -> str:
    return PAGES[name]


server.run()
