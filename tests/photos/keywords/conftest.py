import json
import subprocess

import pytest

from tests.programs import program_or_skip


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def exiftool():
    """Runs the exiftool on the path. Once CMIML_EXIFTOOL names a program, its absence fails a test."""
    program = program_or_skip("exiftool", "CMIML_EXIFTOOL")

    def run(*arguments):
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "-json" in arguments else done.stdout

    return run
