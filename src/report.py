"""Make tables and plots from finished runs."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("report", "Report")
