"""Write hazy twins of clear images."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("synthesize", "Synthesize")
