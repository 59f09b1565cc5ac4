"""Remove the haze from a folder of images."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("dehaze", "Dehaze")
