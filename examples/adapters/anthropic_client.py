"""The Anthropic SDK's tool runner, on a governed client inside a run."""

from anthropic import Anthropic, beta_tool
from scripted import offline, read_file, report

from governor import Budget, Governor
from governor_adapters.anthropic import govern

client = govern(Anthropic(**offline()))
task = "Summarise my notes."

with Governor(Budget(2.00)).start_sync(task=task) as run:
    client.beta.messages.tool_runner(
        model="claude-haiku-4-5",
        max_tokens=1000,
        messages=[{"role": "user", "content": task}],
        tools=[beta_tool(read_file)],
    ).until_done()
report(run.outcome)
