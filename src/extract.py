"""Cut vehicles out of footage."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("extract", "Extract")
