"""Keep a search page running."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("serve", "Serve")
