"""Find a vehicle among unlabelled images."""

from rvsl.cli import run_command

if __name__ == "__main__":
    run_command("search", "Search", "rvsl.runs.searching:run_search")
