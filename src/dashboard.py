"""Save the dashboard to a Weights & Biases project."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("dashboard", "Dashboard")
