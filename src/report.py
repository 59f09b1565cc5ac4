"""Make tables and plots from finished runs."""

from rvsl.cli import run_command

if __name__ == "__main__":
    run_command("report", "Report", "rvsl.runs.summary:run_report")
