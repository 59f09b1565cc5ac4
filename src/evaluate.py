"""Score a checkpoint on any data set."""

from rvsl.cli import run_command
from rvsl.settings import Evaluate


def evaluate(settings: Evaluate) -> None:
    from rvsl.runs.testing import run_evaluation

    run_evaluation(settings)


if __name__ == "__main__":
    run_command("evaluate", Evaluate, evaluate)
