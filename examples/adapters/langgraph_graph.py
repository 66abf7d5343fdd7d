"""A hand-built LangGraph graph has no middleware, so give its model a governed client."""

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import OpenAI
from scripted import offline, read_file, report

from governor import Budget, Governor
from governor_adapters import tools
from governor_adapters.openai import govern

client = govern(OpenAI(**offline()))
model = ChatOpenAI(model="gpt-4o", root_client=client, client=client.chat.completions, **offline())


def call_model(state: MessagesState) -> dict:
    return {"messages": [model.bind_tools([read_file]).invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node("model", call_model)
builder.add_node("tools", ToolNode([tools.govern(read_file)]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile(checkpointer=InMemorySaver())

thread = {"configurable": {"thread_id": "1"}}
with Governor(Budget(2.00)).start_sync() as run:
    graph.invoke({"messages": [("user", "Summarise my notes.")]}, thread)
report(run.outcome)
print(len(graph.get_state(thread).values["messages"]), "messages to resume from")
