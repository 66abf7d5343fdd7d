"""Which invocation of a LangGraph graph a hook belongs to, and when that invocation ends.

Middleware has no hook for an exception, an interrupt or an abandoned stream. Callbacks are told of
all three, so importing this module adds two handlers to LangChain's runnables.
"""

import asyncio
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from governor._conversation.handle import finish
from governor._wire.fields import get
from governor_adapters._agent_run import AgentRun


class _ChainHandler(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_retry = True
    ignore_custom_event = True


class Invocations(_ChainHandler):
    def __init__(self) -> None:
        self._parents: dict[UUID, UUID] = {}
        self._agents: dict[UUID, AgentRun] = {}
        self.closing: dict[UUID, asyncio.Task[object]] = {}

    @property
    def agent(self) -> AgentRun | None:
        """That of the graph whose node is running."""
        return self._agents.get(self._graph())

    def begin(self, agent: AgentRun) -> AgentRun:
        self._agents[self._graph()] = agent
        return agent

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

    def _end(self, run_id: UUID, error: BaseException | None) -> None:
        self._parents.pop(run_id, None)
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

    @property
    def ignore_chain(self) -> bool:
        # For each async callback, a blocking invocation would have to start an event loop.
        return not invocations.closing

    async def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if task := invocations.closing.get(run_id):
            await asyncio.shield(task)

    async def on_chain_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        await self.on_chain_end(run_id=run_id)


invocations = Invocations()
for _handler in (invocations, _Closings()):
    register_configure_hook(ContextVar("governor", default=_handler), inheritable=True)
