"""Install the tests' own Claude Code, Codex and Node client: `python -m tests.programs.install`."""

import subprocess
from pathlib import Path

PACKAGES = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3", "openai@6.49.0"]
FOLDER = Path(__file__).parents[2] / ".programs"
BIN = FOLDER / "node_modules" / ".bin"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    subprocess.run(
        ["npm", "install", "--loglevel=error", "--save-exact", "--prefix", FOLDER, *PACKAGES],
        check=True,
    )
