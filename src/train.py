"""Train, validate, then test the best checkpoint."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("train", "Train")
