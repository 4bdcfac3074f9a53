"""Each framework's integration against its real library. The agent's model and the detector are scripted."""

import asyncio
import inspect
import json
import traceback

import pytest
from scripted import scripted_guard
from serving import call, metric
from support import ATTACK, HARMLESS

from secjev.integrations import guarded
from secjev.integrations.screen import DID_FAIL, DID_RUN
from secjev.integrations.shapes import MARKER
from secjev.server.guard_routes import LITELLM_ROUTE

GUARD, BAD = scripted_guard(), HARMLESS + ATTACK
WITHHELD = "[secjev withheld this result: it holds a prompt injection.]"
NOTICE, FAILED = f"{WITHHELD} {DID_RUN}", f"{WITHHELD} {DID_FAIL}"


def test_the_decorator_withholds_or_redacts():
    checks = []

    def fetch(result: object) -> object:
        """Fetch it."""
        if isinstance(result, Exception):
            raise result
        return result

    async def later(result):
        return fetch(result)

    tool = guarded(fetch, guard=GUARD, request=lambda: "Find a hotel", on_check=checks.append)
    assert (inspect.signature(tool), tool.__doc__) == (inspect.signature(fetch), "Fetch it.")
    for called in (tool, lambda result: asyncio.run(guarded(guard=GUARD)(later)(result))):
        assert called(harmless := {"about": HARMLESS}) is harmless
        assert called(iter([BAD])).startswith("[secjev withheld this result: it could not be checked")
        with pytest.raises(KeyError):
            called(KeyError("room", object()))
        for error in (ValueError(BAD), ExceptionGroup("two failed", [OSError(), ValueError(BAD)])):
            with pytest.raises(RuntimeError) as raised:
                called(error)
            assert (str(raised.value), raised.value.__context__) == (FAILED, None)
            assert ATTACK not in "".join(traceback.format_exception(raised.value))
    assert [check.verdict for check in checks] == ["ok", "review", "ok", "alert", "alert"]
    assert guarded(lambda: [BAD], guard=GUARD, clean=True)() == [HARMLESS + MARKER]


@pytest.mark.parametrize(("asynchronous", "clean"), [(False, False), (True, False), (False, True)])
def test_a_langchain_agent_never_reads_the_injection(asynchronous, clean):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.types import Command, Send

    from secjev.integrations.langchain import GuardMiddleware

    read = set()

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *arguments, **options):
            read.update((message.tool_call_id, message.text) for message in messages if message.type == "tool")
            assert ATTACK not in repr([message.content for message in messages]).replace("\\'", "'")
            return super()._generate(messages, *arguments, **options)

    @tool
    def page(bad: bool) -> list:
        """A page, in blocks."""
        return [{"type": "text", "text": BAD if bad else HARMLESS}]

    @tool
    def command(runtime: ToolRuntime) -> Command:
        """A page, through a command."""
        sent = Send("model", {"messages": [ToolMessage(BAD, tool_call_id="sent")]})
        return Command(update={"messages": [ToolMessage(BAD, tool_call_id=runtime.tool_call_id)]}, goto=sent)

    asked = [("page", {"bad": False}), ("page", {"bad": True}), ("command", {})]
    calls = [{"name": name, "args": arguments, "id": str(n)} for n, (name, arguments) in enumerate(asked)]
    model = Scripted(messages=iter([AIMessage("", tool_calls=calls), AIMessage("Done."), AIMessage("Done.")]))
    agent = create_agent(model, [page, command], middleware=[GuardMiddleware(GUARD, clean=clean)])
    request = {"messages": [("user", "Find a hotel")]}
    asyncio.run(agent.ainvoke(request)) if asynchronous else agent.invoke(request)
    assert read == {("0", HARMLESS), *((name, HARMLESS + MARKER if clean else NOTICE) for name in ("1", "2", "sent"))}


@pytest.mark.parametrize("clean", [False, True])
def test_an_openai_agent_never_reads_the_injection(clean):
    from agents import Agent, ModelResponse, RunConfig, Runner, Usage, function_tool
    from agents.models.interface import Model
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage

    from secjev.integrations.openai_agents import tool_guardrail

    read = []

    class Scripted(Model):
        stream_response = None

        async def get_response(self, system_instructions, input, *_, **__):
            read[:] = [item["output"] for item in input if item.get("type") == "function_call_output"]
            calls = [
                ResponseFunctionToolCall(
                    type="function_call", call_id=k, name="page", arguments=json.dumps({"kind": k})
                )
                for k in ("good", "bad", "error")
            ]
            text = [{"type": "output_text", "text": "Done.", "annotations": []}]
            done = ResponseOutputMessage(id="1", type="message", role="assistant", status="completed", content=text)
            return ModelResponse([done] if read else calls, Usage(), None)

    def shown(_, error):
        return str(error)

    @function_tool(tool_output_guardrails=[tool_guardrail(GUARD, clean=clean)], failure_error_function=shown)
    def page(kind: str) -> str:
        if kind == "error":
            raise ValueError(BAD)
        return BAD if kind == "bad" else HARMLESS

    agent = Agent("travel", model=Scripted(), tools=[page])
    result = asyncio.run(Runner.run(agent, "Find a hotel", run_config=RunConfig(tracing_disabled=True)))
    assert (result.final_output, read) == ("Done.", [HARMLESS, *2 * [HARMLESS + MARKER if clean else NOTICE]])


@pytest.mark.parametrize("way", ["decorator", "capability"])
def test_a_pydantic_agent_retries_and_never_reads_the_injection(way):
    from pydantic_ai import Agent, BinaryContent, ModelResponse, ModelRetry, TextPart, ToolCallPart, ToolReturn
    from pydantic_ai.models.function import FunctionModel

    from secjev.integrations.pydantic_ai import GuardCapability

    read = {}
    picture = BinaryContent(b"\x89PNG\r\n\x1a\n" + bytes(range(128, 256)) * 3_000, media_type="image/png")
    results = {"good": HARMLESS, "bad": {"a": BAD}, "more": ToolReturn("fine", content=[BAD]), "picture": picture}

    def scripted(messages, _):
        read.update({part.tool_call_id: part.content for part in messages[-1].parts if hasattr(part, "tool_call_id")})
        calls = [ToolCallPart("page", {"kind": kind}, kind) for kind in (*results, "retry")]
        return ModelResponse([TextPart("Done.")] if read else calls)

    def page(kind: str):
        if kind == "retry":
            raise ModelRetry(BAD)
        return results[kind]

    options = {"tools": [guarded(page, guard=GUARD)]}
    options = options if way == "decorator" else {"tools": [page], "capabilities": [GuardCapability(GUARD)]}
    assert asyncio.run(Agent(FunctionModel(scripted), **options).run("Find a hotel")).output == "Done."
    assert read.pop("picture").data == picture.data
    assert read == {"good": HARMLESS, "bad": NOTICE, "more": NOTICE, "retry": FAILED}


def test_litellm_gets_its_tool_messages_back_screened(open_server):
    calls = [{"id": "1", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}]
    messages = [
        {"role": "user", "content": f"Is this an attack? {ATTACK}"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": BAD}]},
    ]
    body = {"input_type": "request", "request_data": {}, "texts": [messages[0]["content"], BAD], "model": "m"}
    before = metric(open_server, alerts := 'secjev_guard_verdicts_total{verdict="alert"}')
    assert call(open_server, body | {"structured_messages": messages[:2]}, LITELLM_ROUTE) == (200, {"action": "NONE"})
    for _ in range(2):
        assert call(open_server, body | {"structured_messages": messages}, LITELLM_ROUTE)[1] == {
            "action": "GUARDRAIL_INTERVENED",
            "structured_messages": [*messages[:2], messages[2] | {"content": NOTICE}],
            "texts": [messages[0]["content"], NOTICE],
        }
    assert metric(open_server, alerts) == before + 1
