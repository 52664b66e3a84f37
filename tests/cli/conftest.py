"""Run command lines in this process, in an empty folder."""

import shlex
from types import SimpleNamespace

import pytest

from kernspec.cli import main


@pytest.fixture
def kernspec_cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command line and checks its exit status. A traceback would fail the test."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert stopped.value.code == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run
