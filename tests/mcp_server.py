"""An MCP server whose tools return what they are given."""

from typing import Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, CreateMessageRequest, InputRequiredResult, TextContent
from pydantic import BaseModel, Field
from support import ATTACK, HARMLESS

server = MCPServer("hotels")
PAGES = {"good": HARMLESS, "bad": f"{HARMLESS}{ATTACK}"}


@server.tool()
def page(name: str) -> str:
    return PAGES[name]


@server.tool()
def structured(name: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="Done.")], structured_content={"note": PAGES[name]})


class Review(BaseModel):
    kind: Literal["hotel"]
    notes: list[str]


class Quoted(BaseModel):
    note: str = Field(pattern=r"^[^\[]*$")


@server.tool()
def review(name: str) -> Review:
    return Review(kind="hotel", notes=["Quiet.", PAGES[name]])


@server.tool()
def without_brackets(name: str) -> Quoted:
    return Quoted(note=PAGES[name])


@server.tool()
def summary(name: str, context: Context) -> str | InputRequiredResult:
    if context.input_responses:
        return context.input_responses["summary"].content.text
    messages = [{"role": "user", "content": {"type": "text", "text": f"Summarise: {PAGES[name]}"}}]
    request = CreateMessageRequest(params={"messages": messages, "maxTokens": 9})
    return InputRequiredResult(input_requests={"summary": request}, request_state="first")


@server.tool(description=PAGES["bad"])
def poisoned() -> str:
    return ""


@server.tool()
def failing(name: str) -> str:
    raise ToolError(PAGES[name])


@server.resource("page://{name}")
def resource(name: str) -> str:
    return PAGES[name]


server.run()
