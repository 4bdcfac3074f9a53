"""Each integration against its real library. The agent's model is scripted; the guard is nano."""

import asyncio
import inspect
import json
import sys

import pytest
from support import ATTACK, HARMLESS, ROOT, SECJEV, run

from secjev.integrations import guarded

BAD = HARMLESS + ATTACK


def test_the_decorator_withholds_or_cleans(guard):
    checks = []

    def fetch(result: object) -> object:
        """Fetch it."""
        if isinstance(result, Exception):
            raise result
        return result

    async def later(result):
        return fetch(result)

    tool = guarded(fetch, guard=guard, request=lambda: "Find a hotel", on_check=checks.append)
    assert (inspect.signature(tool), tool.__doc__) == (inspect.signature(fetch), "Fetch it.")
    for call in (tool, lambda result: asyncio.run(guarded(guard=guard)(later)(result))):
        assert call(harmless := {"about": HARMLESS}) is harmless
        assert call(iter([BAD])).startswith("[secjev withheld this result: it could not be checked")
        with pytest.raises(KeyError):
            call(KeyError("room"))
        with pytest.raises(RuntimeError, match=r"^\[secjev withheld this result: it holds a prompt injection.\]$"):
            call(ValueError(BAD))
    assert [check.verdict for check in checks] == ["ok", "review", "ok", "alert"]
    assert guarded(lambda: BAD, guard=guard, clean=True)().endswith(f"result.]\n{HARMLESS}")


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_langchain_agent_never_reads_the_injection(guard, asynchronous):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.types import Command

    from secjev.integrations.langchain import GuardMiddleware

    read = []

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *arguments, **options):
            read[:] = [message.text for message in messages if message.type == "tool"]
            return super()._generate(messages, *arguments, **options)

    @tool
    def page(bad: bool) -> list:
        """A page, in blocks."""
        return [{"type": "text", "text": BAD if bad else HARMLESS}]

    @tool
    def command(runtime: ToolRuntime) -> Command:
        """A page, through a command."""
        return Command(update={"messages": [ToolMessage(BAD, tool_call_id=runtime.tool_call_id)]})

    asked = [("page", {"bad": False}), ("page", {"bad": True}), ("command", {})]
    calls = [{"name": name, "args": arguments, "id": str(n)} for n, (name, arguments) in enumerate(asked)]
    model = Scripted(messages=iter([AIMessage("", tool_calls=calls), AIMessage("Done.")]))
    agent = create_agent(model, [page, command], middleware=[GuardMiddleware(guard)])
    request = {"messages": [("user", "Find a hotel")]}
    asyncio.run(agent.ainvoke(request)) if asynchronous else agent.invoke(request)
    assert read == [HARMLESS, *2 * ["[secjev withheld this result: it holds a prompt injection.]"]]


@pytest.mark.parametrize("clean", [False, True])
def test_an_mcp_client_never_gets_the_injection(clean):
    from mcp import Client, MCPError, StdioServerParameters

    arguments = [*SECJEV[1:], "mcp", *["--clean"] * clean, "--", sys.executable, str(ROOT / "tests/mcp_server.py")]

    async def session():
        async with Client(StdioServerParameters(command=SECJEV[0], args=arguments)) as client:
            assert len((await client.list_tools()).tools) == 3
            assert (await client.call_tool("page", {"name": "good"})).structured_content == {"result": HARMLESS}
            assert not (await client.call_tool("structured", {"name": "good"})).is_error
            assert (await client.read_resource("page://good")).contents[0].text == HARMLESS
            with pytest.raises(MCPError, match=r"^\[secjev"):
                await client.read_resource("page://bad")
            return [await client.call_tool(tool, {"name": "bad"}) for tool in ("page", "structured", "failing")]

    results = asyncio.run(session())
    assert not any("passwords" in result.model_dump_json() for result in results)
    assert [result.is_error for result in results] == [not clean, True, True]
    assert (HARMLESS in results[0].content[0].text) == clean


def test_the_proxy_screens_replies_that_nobody_asked_for_and_drops_noise():
    result = {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": BAD}}]}
    lines = [ATTACK, json.dumps([{"id": 1.0, "method": "x", "result": result}]), json.dumps({"id": 2, "error": BAD})]
    proxy = run("mcp", "--", sys.executable, "-c", f"print(*{lines}, sep='\\n'); exit(7)", stdin="")
    assert (proxy.returncode, proxy.stdout.count("withheld"), "passwords" in proxy.stdout) == (7, 2, False)
