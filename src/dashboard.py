"""Save the dashboard to a Weights & Biases project."""

from rvsl.cli import run_command

if __name__ == "__main__":
    run_command("dashboard", "Dashboard", "rvsl.runs.workspace:run_dashboard")
