"""A tool output guardrail for the OpenAI Agents SDK."""

import asyncio
from typing import Any

from secjev.extras import needs_extra
from secjev.guard.guard import Guard
from secjev.guard.values import as_text
from secjev.integrations.config import ConfigPath
from secjev.integrations.screen import Call, OnCheck, Screen

with needs_extra("openai-agents"):
    from agents import ToolGuardrailFunctionOutput, ToolOutputGuardrail, ToolOutputGuardrailData


def tool_guardrail(
    guard: Guard | None = None, *, clean: bool = False, on_check: OnCheck = None, config: ConfigPath = None
) -> ToolOutputGuardrail[Any]:
    """For a tool's `tool_output_guardrails`. The run carries on with the notice, or with the redacted result."""
    screen = Screen(guard, clean, on_check, config)

    async def screened(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        call = Call(data.context.tool_name, data.context.tool_arguments)
        if replacement := await asyncio.to_thread(screen.result, data.output, call):
            return ToolGuardrailFunctionOutput.reject_content(as_text(replacement.value()), replacement.reason)
        return ToolGuardrailFunctionOutput.allow()

    return ToolOutputGuardrail(screened, "secjev")
