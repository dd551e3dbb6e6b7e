"""What a machine without Spark is told. None of this starts one."""

import sys

import pytest

import meterlens as ml
from meterlens.problems import OptionError
from tests.meters.samples import home


def test_without_pyspark_one_message_says_what_to_install(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    ran = cli("clean", "readings.csv", "--spark", "local[2]", "--out", tmp_path)
    assert (ran.status, ran.stderr.count("\n")) == (2, 1)
    assert "Java 17" in ran.stderr
    assert 'pip install ".[spark]"' in ran.stderr


def test_without_java_one_message_says_what_to_install(cli, monkeypatch, tmp_path):
    pytest.importorskip("pyspark", reason="the Spark tests need the spark extra")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    ran = cli("clean", "readings.csv", "--spark", "local[2]", "--out", tmp_path)
    assert (ran.status, ran.stderr.count("\n")) == (2, 1)
    assert "Install Java 17" in ran.stderr


def test_a_url_is_no_output_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OptionError, match="must be a folder of this machine"):
        ml.write(ml.clean(home(2)), "file:///results")
    assert not list(tmp_path.iterdir())
