"""Train, validate, then test the best checkpoint."""

from rvsl.cli import run_command

if __name__ == "__main__":
    run_command("train", "Train", "rvsl.runs.training:run_training")
