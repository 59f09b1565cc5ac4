"""Write a checkpoint as model.onnx."""

from rvsl.commands.cli import run_command

if __name__ == "__main__":
    run_command("export", "Export")
