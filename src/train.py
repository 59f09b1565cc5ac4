"""Train, validate, then test the best checkpoint."""

from rvsl.cli import run_command
from rvsl.settings import Train

if __name__ == "__main__":
    run_command("train", Train, "rvsl.runs.training:run_training")
