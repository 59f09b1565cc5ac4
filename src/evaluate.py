"""Score a checkpoint on any data set."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("evaluate", "Evaluate")
