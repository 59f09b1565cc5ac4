"""Build FVRID from its index and its two source sets."""

from rvsl.cli import run_command

if __name__ == "__main__":
    run_command("assemble_fvrid", "AssembleFVRID", "rvsl.runs.assembly:run_assembly")
