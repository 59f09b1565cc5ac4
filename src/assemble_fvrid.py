"""Build FVRID from its index and its two source sets."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("assemble_fvrid", "AssembleFVRID")
