"""A capability for Pydantic AI."""

from dataclasses import dataclass, replace
from typing import Any

from secjev.extras import needs_extra
from secjev.guard.guard import Guard
from secjev.integrations.config import ConfigPath
from secjev.integrations.decorator import awaited, passed
from secjev.integrations.screen import Call, OnCheck, Screen

with needs_extra("pydantic-ai"):
    from pydantic_ai import AbstractToolset, RunContext, ToolReturn, ToolsetTool, WrapperToolset
    from pydantic_ai.capabilities import AbstractCapability


class GuardCapability(AbstractCapability[Any]):
    """Screens the results and the errors of all of an agent's tools, those of its MCP servers too."""

    def __init__(
        self, guard: Guard | None = None, *, clean: bool = False, on_check: OnCheck = None, config: ConfigPath = None
    ) -> None:
        super().__init__()
        self._screen = Screen(guard, clean, on_check, config)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self._screen)


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    screen: Screen

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = Call(name, tool_args, ctx.prompt if isinstance(ctx.prompt, str) else None)
        return await awaited(self.screen, super().call_tool(name, tool_args, ctx, tool), call, _passed)


def _passed(screen: Screen, result: Any, call: Call) -> Any:
    if not isinstance(result, ToolReturn):
        return passed(screen, result, call)
    # Its metadata is for the program, and never reaches the model.
    if not (replacement := screen.result([result.return_value, result.content], call)):
        return result
    value, content = replacement.redacted or (replacement.notice(), None)
    return replace(result, return_value=value, content=content)
