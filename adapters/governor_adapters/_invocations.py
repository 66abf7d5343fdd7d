"""Which invocation of a LangGraph graph a hook belongs to, and when that invocation ends.

Middleware has no hook for an exception, an interrupt or an abandoned stream. Nor does it see the
model calls that other middleware and tools make. Callbacks are told of all these, so importing
this module adds three handlers to LangChain's runnables.
"""

import asyncio
from contextvars import ContextVar
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGenerationChunk, LLMResult
from langchain_core.outputs.chat_generation import merge_chat_generation_chunks
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from governor import Usage, current_run
from governor._conversation.estimates import estimated
from governor._conversation.handle import finish
from governor._conversation.turn import Turn, claimed_turn
from governor._wire.chat import CHAT
from governor._wire.fields import as_dict, get, string
from governor._wire.values import Reply
from governor_adapters._agent_run import AgentRun
from governor_adapters._clients import Observer, observer
from governor_adapters._langchain_messages import asked_of, reply_of

_MOST_EARLY = 100


class _ChainHandler(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retry = ignore_custom_event = True


class Invocations(_ChainHandler):
    def __init__(self) -> None:
        self._parents: dict[UUID, UUID] = {}
        self._agents: dict[UUID, AgentRun] = {}
        self._early: dict[UUID, list[Reply]] = {}
        self.closing: dict[UUID, asyncio.Task[object]] = {}

    @property
    def agent(self) -> AgentRun | None:
        """That of the graph whose node is running."""
        return self._agents.get(self._graph())

    def begin(self, agent: AgentRun) -> AgentRun:
        self._agents[self._graph()] = agent
        for reply in self._early.pop(self._graph(), ()):
            agent.saw(reply, None)
        return agent

    def agent_around(self, run_id: UUID | None) -> AgentRun | None:
        while run_id is not None and run_id not in self._agents:
            run_id = self._parents.get(run_id)
        return self._agents.get(run_id) if run_id else None

    def keep(self, run_id: UUID | None, replies: list[Reply]) -> None:
        """Middleware that is listed first may call a model before the agent's run has begun."""
        if run_id is not None and replies:
            self._early[run_id] = [*self._early.get(run_id, ()), *replies][-_MOST_EARLY:]

    def _graph(self) -> UUID:
        return self._parents[get(get_config(), "callbacks", "parent_run_id")]

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any
    ) -> None:
        if parent_run_id is not None:
            self._parents[run_id] = parent_run_id

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, None if isinstance(error, GraphBubbleUp) else error)

    on_tool_start = on_retriever_start = on_chain_start
    on_tool_end = on_retriever_end = on_chain_end  # type: ignore[assignment]
    on_tool_error = on_retriever_error = on_chain_error

    def _end(self, run_id: UUID, error: BaseException | None) -> None:
        self.keep(self._parents.pop(run_id, None), self._early.pop(run_id, []))
        agent = self._agents.pop(run_id, None)
        if agent is None or agent.is_over:
            return
        ending = agent.abort(error) if error else agent.finish(None, is_paused=True)
        if agent.handle.is_blocking:
            finish(ending)
        else:
            task = self.closing[run_id] = asyncio.create_task(ending)
            task.add_done_callback(lambda _: self.closing.pop(run_id))


class _Closings(_ChainHandler):
    """Holds an async invocation until its run has ended, which a plain callback cannot wait for."""

    ignore_agent = ignore_retriever = True

    @property
    def ignore_chain(self) -> bool:
        # For each async callback, a blocking invocation would have to start an event loop.
        return not invocations.closing

    async def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if task := invocations.closing.get(run_id):
            await asyncio.shield(task)

    async def on_chain_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        await self.on_chain_end(run_id=run_id)


class _Started(NamedTuple):
    parent: UUID
    turn: Turn | None
    asked: Usage
    prompts: object
    observer: Observer
    chunks: list[ChatGenerationChunk]


class _ModelCalls(BaseCallbackHandler):
    """Tells the agent of each model call within its invocation that no governed client paid for."""

    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self._started: dict[UUID, _Started] = {}

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **more: Any,
    ) -> None:
        agent, current = invocations.agent_around(parent_run_id), current_run(required=False)
        run = current.aio if current else None
        if parent_run_id is None or (agent and not agent.pays_for(run)):
            return
        settings = as_dict(get(serialized, "kwargs")) | as_dict(more.get("invocation_params"))
        asked = asked_of(settings, string(more, "metadata", "ls_provider"))
        ours = observer.get()
        if ours is None or not ours.is_open:  # the prompts of one batch share it
            observer.set(ours := Observer(has_own_run=agent is not None and run is not agent.run))
        self._started[run_id] = _Started(parent_run_id, claimed_turn(), asked, messages, ours, [])

    def on_llm_new_token(
        self, token: object, *, run_id: UUID, chunk: object = None, **_: Any
    ) -> None:
        if isinstance(chunk, ChatGenerationChunk) and (call := self._started.get(run_id)):
            call.chunks.append(chunk)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, next(chain(*response.generations), None), None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, None, error)

    def _end(self, run_id: UUID, generation: object, error: BaseException | None) -> None:
        call = self._started.pop(run_id, None)
        if call is None:
            return
        call.observer.is_open = False
        if call.observer.is_paid or (reply := _bill(call, generation, error)) is None:
            return
        if agent := invocations.agent_around(call.parent):
            agent.saw(reply, call.turn)
        else:
            invocations.keep(call.parent, [Reply(usage=reply.usage, cost=reply.cost)])


def _bill(call: _Started, generation: object, error: BaseException | None) -> Reply | None:
    """None for a call that failed with nothing to show, or that the middleware sees in full."""
    if completion := get(error, "completion"):  # OpenAI's SDK could not parse what was billed
        return CHAT.reply(completion, call.asked)
    message = get(generation or merge_chat_generation_chunks(call.chunks), "message")
    reply = reply_of(message, call.asked) if isinstance(message, AIMessage) else Reply()
    is_billed = reply.usage or reply.cost is not None
    if error is None and (is_billed or call.turn):
        return reply if is_billed else None
    if error is not None and not (is_billed or reply.text or reply.calls):
        return None
    return estimated(reply, call.asked, call.prompts)._replace(error="it failed" if error else None)


invocations = Invocations()
for _handler in (invocations, _Closings(), _ModelCalls()):
    register_configure_hook(ContextVar("governor", default=_handler), inheritable=True)
