"""Find a vehicle among unlabelled images."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("search", "Search")
