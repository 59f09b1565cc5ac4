"""Real processes on this machine, on the CPU."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from tests.helpers import read_step

CPU = "trainer.accelerator=cpu"
TIMEOUT = 300


@contextmanager
def started(*arguments, module="rvsl.train", environment=None, **options):
    """Start a command in a session of its own, and leave nothing of it running."""
    process = subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"} | (environment or {}),
        start_new_session=True,
        **options,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def ending(process):
    """Its exit status and all that it printed."""
    output, _ = process.communicate(timeout=TIMEOUT)
    return process.returncode, output


def succeeds(*arguments, **options):
    with started(*arguments, **options) as process:
        status, output = ending(process)
    assert status == 0, output
    return output


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert process.poll() is None, ending(process)
        assert time.monotonic() < deadline
        time.sleep(0.002)


def wait_for_step(folder, step, process):
    wait_until(lambda: read_step(folder) >= step, process)
