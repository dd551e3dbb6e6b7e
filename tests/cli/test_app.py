import inspect
import subprocess
import sys

import pytest

import meterlens
from meterlens.cli.app import build_app
from meterlens.cli.shared import COMMANDS
from meterlens.files.options import ReadOptions

build_app()
FOR_WRITING = {"out", "format", "lang", "quiet"}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_command_and_its_function_have_the_same_options_and_defaults(command):
    parameters = inspect.signature(getattr(meterlens, command.function_name)).parameters
    in_library = {name: parameter.default for name, parameter in parameters.items()}
    on_command_line = {parameter.name: parameter.default for parameter in command.parameters}
    ignored = {"reading", *FOR_WRITING, *ReadOptions.__annotations__}
    assert {name: default for name, default in on_command_line.items() if name not in ignored} == {
        name: default for name, default in in_library.items() if name not in ignored
    }


def test_every_public_function_has_a_command():
    assert {command.function_name for command in COMMANDS.values()} == {*meterlens.__all__} - {
        "write",
        "MeterlensError",
    }


def test_help_imports_nothing_heavy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "meterlens", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "segment" in ran.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "numba", "sklearn", "jinja2"}


def test_a_bad_option_gets_one_line_and_status_2_and_writes_nothing(cli, tmp_path):
    ran = cli("simulate", "--customers", 0, "--out", tmp_path / "out")
    assert (ran.status, ran.stdout, len(ran.stderr.splitlines())) == (2, "", 1)
    assert not (tmp_path / "out").exists()


def test_quiet_prints_nothing(cli, tmp_path):
    ran = cli("simulate", "--customers", 1, "--days", 1, "--quiet", "--out", tmp_path)
    assert (ran.status, ran.stdout, ran.stderr) == (0, "", "")
    assert (tmp_path / "readings.csv").exists()


def test_a_misspelt_library_option_is_not_taken_for_an_input_option():
    with pytest.raises(TypeError, match="unexpected keyword argument 'units'"):
        meterlens.clean("readings.csv", units="wh")
