"""Fixtures for the tests of the command line."""

import json
from subprocess import CompletedProcess

import pytest

from stopgo.cli import main


@pytest.fixture
def cli(capsys):
    """Like `support.stopgo`, in this process."""

    def cli(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return CompletedProcess(arguments, status, *capsys.readouterr())

    return cli


@pytest.fixture
def tools_file(tmp_path):
    """Writes a list of tools, from names and their input schemas."""

    def tools_file(tools, name="tools.json"):
        listed = [{"name": tool, "inputSchema": schema} for tool, schema in tools.items()]
        (tmp_path / name).write_text(json.dumps({"tools": listed}))
        return tmp_path / name

    return tools_file
