"""Which invocation of a LangGraph graph a hook belongs to, and when that invocation ends.

Middleware has no hook for an exception, an interrupt or an abandoned stream. Callbacks are told of
all three, so importing this module adds one handler to LangChain's runnables.
"""

import asyncio
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from governor_adapters._agent_run import AgentRun
from governor_adapters._formats.base import get
from governor_adapters._handle import block


class Invocations(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_retry = True
    ignore_custom_event = True

    def __init__(self) -> None:
        self._parents: dict[UUID, UUID] = {}
        self._agents: dict[UUID, AgentRun] = {}
        self._closing: set[asyncio.Task[object]] = set()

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
            block(ending)
        else:
            self._closing.add(task := asyncio.create_task(ending))
            task.add_done_callback(self._closing.discard)


invocations = Invocations()
register_configure_hook(ContextVar("governor_invocations", default=invocations), inheritable=True)
