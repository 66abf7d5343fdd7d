"""The hooks, the input filter and the tool guardrail that govern one run of the OpenAI Agents SDK.

An agent that runs as a tool inherits the filter but not the hooks. Its model calls are steps of the
same run, and its replies arrive through a hook that is added to the agent itself.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import agents
from agents.lifecycle import AgentHooksBase, RunHooksBase
from agents.models import get_default_model
from agents.run import CallModelData, ModelInputData
from agents.run_config import ToolErrorFormatterArgs
from openai import AsyncOpenAI
from pydantic_core import to_jsonable_python

from governor import Stopped, Usage, current_run
from governor._conversation.conversation import conversation_of
from governor._conversation.estimates import Ask
from governor._conversation.handle import Handle, awaited
from governor._conversation.history import History
from governor._conversation.nudges import Nudges
from governor._conversation.turn import Turn
from governor._wire.chat import limit_in
from governor._wire.fields import get, string, tool_call
from governor._wire.responses import RESPONSES
from governor._wire.usage import with_options
from governor._wire.values import Message, OutputLimit, Prompt, Reply
from governor_adapters._agent_run import AgentRun, estimator
from governor_adapters._clients import watch

T = TypeVar("T")
_Hook = Callable[..., Awaitable[None]]
_TOOL_FIELDS = ("name", "description", "params_json_schema")

_tool_turns: ContextVar[list[Turn] | None] = ContextVar("tool_turns", default=None)
"""Within a tool call, the model calls that agents have made inside it."""
_on_reply: ContextVar[_Hook | None] = ContextVar("on_reply", default=None)
"""Around the model call of an agent that runs as a tool."""


class AgentStopped(Stopped, agents.AgentsException):
    """A `Stopped` whose `run_data.new_items` holds the calls and results so far."""


class Hooks:
    def __init__(self, agent: AgentRun, starting_agent: agents.Agent[Any]) -> None:
        self._agent = agent
        self._nudges = Nudges()
        self._errors: dict[str | None, str] = {}
        _guard_tools(starting_agent)

    @contextmanager
    def added_to(self, options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The runner's options, with ours beside the caller's own."""
        config = options.get("run_config") or {}
        self._config = agents.RunConfig(**config) if isinstance(config, dict) else config
        settings = agents.ModelSettings(include_usage=True, preserve_raw_usage=True)
        config = replace(
            self._config,
            call_model_input_filter=self._before_model,
            tool_error_formatter=self._note_error,
            model_settings=settings.resolve(self._config.model_settings),
        )
        hooks = _chain(
            RunHooksBase[Any, Any](),
            options.get("hooks"),
            on_llm_end=self._after_model,
            on_tool_end=self._after_tool,
            on_handoff=self._on_handoff,
        )
        tokens = _tool_turns.set(None), _on_reply.set(None)  # this may be inside another's tool
        try:
            yield {**options, "run_config": config, "hooks": hooks}
        finally:
            _tool_turns.reset(tokens[0])
            _on_reply.reset(tokens[1])

    async def _before_model(self, data: CallModelData[Any]) -> ModelInputData:
        theirs = self._config.call_model_input_filter
        model_data = await awaited(theirs(data)) if theirs else data.model_data
        history = history_of(model_data.input, self._errors)
        ask = self._ask(data.agent, model_data)
        asked = ask.usage
        try:
            if (turns := _tool_turns.get()) is None:
                nudge = await self._agent.look_back(history)
                self._errors.clear()
                await self._agent.admit(ask, model_data.instructions)
                nudge = self._agent.with_approval(nudge)
            else:
                nudge = await self._admit_inner(data.agent, history, ask, turns)
                turns[-1].estimate = estimator(asked, history, model_data.instructions)
        except Stopped as stopped:
            raise AgentStopped(stopped.outcome) from None
        items = self._nudges.insert(
            history, nudge, partial(RESPONSES.add_nudge, model=asked.model or "")
        )
        return replace(model_data, input=items)

    async def _admit_inner(
        self, inner: agents.Agent[Any], history: History, ask: Ask, turns: list[Turn]
    ) -> str | None:
        if not isinstance(inner.hooks, _InnerHooks):
            inner.hooks = _chain(_InnerHooks(), inner.hooks, on_llm_end=_pass_reply_on)
        _guard_tools(inner)
        conversation = conversation_of(self._agent.run)
        handle = Handle(self._agent.run, is_blocking=False)
        turn, nudge = await conversation.begin(handle, history, ask)
        turn.claim()
        turns.append(turn)
        _on_reply.set(lambda response: conversation.end(turn, self._reply(inner, response)))
        return nudge

    async def _after_model(
        self, context: object, agent: agents.Agent[Any], response: agents.ModelResponse
    ) -> None:
        await self._agent.replied(self._reply(agent, response))

    async def _after_tool(self, *_: object) -> None:
        for turn in _tool_turns.get() or ():
            await turn.fail(RuntimeError("the model call of an agent that ran as a tool failed"))

    async def _on_handoff(
        self, context: object, from_agent: object, to_agent: agents.Agent[Any]
    ) -> None:
        _guard_tools(to_agent)

    async def _note_error(self, failure: ToolErrorFormatterArgs[Any]) -> str | None:
        """The model is told one sentence for every exception, but the run can tell them apart."""
        if failure.error is not None:
            self._errors[failure.call_id] = f"{type(failure.error).__name__}: {failure.error}"
        theirs = self._config.tool_error_formatter
        return await awaited(theirs(failure)) if theirs else None

    def _ask(self, agent: agents.Agent[Any], given: ModelInputData) -> Ask:
        """The filter cannot change a request's settings, but a watched client can."""

        def sent() -> object:
            tools = [[get(tool, name) for name in _TOOL_FIELDS] for tool in agent.tools]
            return [given.instructions, given.input, {"tools": tools}, self._nudges.texts]

        settings = agent.model_settings.resolve(self._config.model_settings)
        extra_args, extra_body = settings.extra_args, settings.extra_body
        asked = with_options(with_options(self._asked(agent), extra_args), extra_body)
        limit = OutputLimit(limit_in(settings, extra_args, extra_body) or None)
        return Ask(asked, sent, limit, self._watch_client(agent))

    def _watch_client(self, agent: agents.Agent[Any]) -> bool:
        """The SDK drops a reply's model and tier, and the whole of one that it raises for."""
        model = self._config.model or agent.model
        if not isinstance(model, agents.Model):
            model = self._config.model_provider.get_model(model)
        if isinstance(client := get(model, "_client"), AsyncOpenAI):
            watch(client)
        return isinstance(client, AsyncOpenAI)

    def _asked(self, agent: agents.Agent[Any]) -> Usage:
        model = self._config.model or agent.model or get_default_model()
        return Usage(model=string(model) or string(model, "model") or None)

    def _reply(self, agent: agents.Agent[Any], response: agents.ModelResponse) -> Reply:
        usage = response.raw_usage or to_jsonable_python(response.usage)
        return RESPONSES.reply({"output": response.output, "usage": usage}, self._asked(agent))


class _InnerHooks(AgentHooksBase[Any, Any]):
    """Marks an agent whose replies are passed on."""


async def _pass_reply_on(context: object, agent: object, response: agents.ModelResponse) -> None:
    if on_reply := _on_reply.get():
        await on_reply(response)


def history_of(items: Sequence[Any], errors: Mapping[str | None, str] | None = None) -> History:
    def read(item: object) -> Message:
        message = RESPONSES.message(item)
        if not (errors and isinstance(message, Prompt)):
            return message
        results = [r._replace(error=errors.get(r.id, r.error)) for r in message.results]
        return message._replace(results=results)

    return History(items, read)


@agents.tool_input_guardrail(name="governor")
def _guardrail(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
    """It stays on the tool, and lets every call pass outside a run."""
    if _tool_turns.get() is None:
        _tool_turns.set([])
    run = current_run(required=False)
    call = tool_call(data.context.tool_name, data.context.tool_arguments)
    if run and (refusal := run.check_call(call.name, call.arguments)):
        return agents.ToolGuardrailFunctionOutput.reject_content(refusal)
    return agents.ToolGuardrailFunctionOutput.allow()


def _guard_tools(agent: agents.Agent[Any]) -> None:
    owners: list[Any] = [*agent.tools, *agent.mcp_servers]
    for owner in owners:
        present = getattr(owner, "tool_input_guardrails", [_guardrail]) or []
        if _guardrail not in present:
            owner.tool_input_guardrails = [*present, _guardrail]


def _chain(hooks: T, theirs: object, **ours: _Hook) -> T:
    """Make each of `hooks`' methods call ours, and then the caller's own."""

    def both(name: str) -> _Hook:
        async def hook(*args: Any, **kwargs: Any) -> None:
            if name in ours:
                await ours[name](*args, **kwargs)
            if theirs is not None:
                await getattr(theirs, name)(*args, **kwargs)

        return hook

    for name in dir(hooks):
        if name.startswith("on_"):
            setattr(hooks, name, both(name))
    return hooks
