"""Govern an agent made by LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NotRequired

from governor import Governor, Outcome, Stopped
from governor._conversation.conversation import conversation_of
from governor._conversation.handle import finish
from governor_adapters._agent_run import AgentRun, checked
from governor_adapters._extras import needs_extra

with needs_extra("langchain"):
    from langchain.agents.middleware import (
        AgentMiddleware,
        AgentState,
        ModelRequest,
        ModelResponse,
        ToolCallRequest,
        hook_config,
    )
    from langchain.agents.middleware.types import OmitFromInput
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
    from langgraph.channels import UntrackedValue

    from governor_adapters._invocations import invocations
    from governor_adapters._langchain_messages import history_of, nudge_after, reply_of
    from governor_adapters._langchain_requests import ask_of, limited, with_approvals

__all__ = ["GovernorMiddleware"]

_Update = dict[str, Any] | None


class _State(AgentState[Any]):
    governor_outcome: NotRequired[Annotated[Outcome | None, OmitFromInput, UntrackedValue]]


class GovernorMiddleware(AgentMiddleware[_State, Any]):
    """Makes each invocation of the agent a governed run.

    A stopped agent returns its state as usual, with the `Outcome` under `"governor_outcome"`.
    """

    state_schema = _State

    def __init__(self, governor: Governor) -> None:
        self.governor = checked(governor, "GovernorMiddleware")

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: _State, runtime: object) -> _Update:
        return finish(self._before_model(state, is_blocking=True))

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: _State, runtime: object) -> _Update:
        return await self._before_model(state, is_blocking=False)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return finish(self._call_model(request, _as_async(handler), is_blocking=True))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await self._call_model(request, handler, is_blocking=False)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return finish(self.awrap_tool_call(request, _as_async(handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        agent, call = invocations.agent, request.tool_call
        if agent is None:  # resumed after a person approved this call
            return await handler(request)
        refusal = agent.run.check_call(call["name"], call["args"])
        if refusal is None:
            try:
                with agent.run.as_current():
                    return await handler(request)
            except Exception as error:
                if (refusal := agent.refusal_after(error, call["name"])) is None:
                    raise
        return ToolMessage(refusal, name=call["name"], tool_call_id=call["id"], status="error")

    def after_agent(self, state: _State, runtime: object) -> _Update:
        return finish(self.aafter_agent(state, runtime))

    async def aafter_agent(self, state: _State, runtime: object) -> _Update:
        agent = invocations.agent
        outcome = await agent.finish(history_of(state["messages"])) if agent else None
        return {"governor_outcome": outcome}

    async def _agent(self, messages: Sequence[BaseMessage], *, is_blocking: bool) -> AgentRun:
        if agent := invocations.agent:
            return agent
        task = next((m.text for m in reversed(messages) if isinstance(m, HumanMessage)), "")
        return invocations.begin(await AgentRun.open(self.governor, task, is_blocking=is_blocking))

    async def _before_model(self, state: _State, *, is_blocking: bool) -> _Update:
        agent = await self._agent(state["messages"], is_blocking=is_blocking)
        if agent.has_stopped:  # other middleware has sent the agent back to the model
            return {"jump_to": "end"}
        nudge = await agent.look_back(history_of(state["messages"]))
        message = nudge_after(state["messages"], nudge) if nudge else None
        if message is None:
            conversation_of(agent.run).put_off(nudge)
        return {"messages": [message]} if message else None

    async def _call_model(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
        *,
        is_blocking: bool,
    ) -> ModelResponse[Any]:
        agent = await self._agent(request.messages, is_blocking=is_blocking)
        ask = ask_of(request)
        try:
            limit = await agent.admit(ask, request.system_prompt)
        except Stopped as stopped:  # an answer, since retry middleware would swallow an exception
            return ModelResponse([AIMessage(f"The run was stopped: {stopped.outcome.reason}.")])
        request = with_approvals(limited(request, limit) if limit else request, agent)
        model = request.model
        if not getattr(model, "stream_usage", True):
            request = request.override(model=model.model_copy(update={"stream_usage": True}))
        try:
            with agent.run.as_current():
                response = await handler(request)
        except Exception as error:
            agent.attempt_failed(error)
            raise
        for message in response.result:
            if isinstance(message, AIMessage):
                await agent.replied(reply_of(message, ask.usage))
        return response


def _as_async(handler: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
    async def call(request: Any) -> Any:
        return handler(request)

    return call
