"""Train, validate, then test the best checkpoint."""

from rvsl.cli import run_command
from rvsl.settings import Train


def train(settings: Train) -> None:
    from rvsl.runs.training import run_training

    run_training(settings)


if __name__ == "__main__":
    run_command("train", Train, train)
