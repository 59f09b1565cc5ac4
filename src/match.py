"""Pair the passes of two cameras."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("match", "Match")
