"""Remove the haze from a folder of images."""

from rvsl.cli import run_command

if __name__ == "__main__":
    run_command("dehaze", "Dehaze", "rvsl.runs.deployment:run_dehazing")
