import signal
import subprocess
import sys

import pytest

from cmiml_numba.cli.console import prompt_interrupts

# The signal comes once the decomposition has begun, which would take far longer than a command waits.
COMMAND = """
import os, signal, sys, threading, types
import numpy as np
from cmiml_numba.cli.main import main

def run(args):
    matrix = np.random.default_rng(0).normal(size=(5000, 5000))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        np.linalg.eigh(matrix)
    finally:
        print("waited for the end", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.modules["cmiml_numba.cli.fit"] = types.SimpleNamespace(run=run)
sys.exit(main(["fit", "data.csv", "--model", "m"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C there")
def test_ctrl_c_ends_a_command_within_a_long_eigh(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    done = subprocess.run([sys.executable, "-c", COMMAND], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "cmiml: error: interrupted\n")


def test_python_code_is_interrupted_as_usual_and_the_handler_is_restored():
    earlier, said = signal.signal(signal.SIGINT, signal.default_int_handler), []
    with pytest.raises(KeyboardInterrupt), prompt_interrupts(lambda: said.append(True)):
        signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
    assert (said, signal.set_wakeup_fd(-1)) == ([], -1)
