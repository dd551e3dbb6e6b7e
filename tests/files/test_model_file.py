import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterlens.files.model_file import ModelFile, load_model
from meterlens.problems import InputError

CENTRES = np.arange(6.0).reshape(2, 3)


def centres_of(file):
    return file.arrays["centres"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    ModelFile("segment", {"k": 2}, {"centres": CENTRES}).save(path)
    return path


def test_a_model_opens_from_its_file_or_its_folder(saved):
    for source in (saved, saved.parent):
        np.testing.assert_array_equal(load_model(source, "segment", centres_of), CENTRES)


def test_another_kind_of_model_is_named(saved):
    with pytest.raises(InputError, match="another kind of model, from `meterlens segment`"):
        load_model(saved, "outage train", centres_of)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "model.npz", header=json.dumps({"kind": "segment", "format_version": 99}))
    with pytest.raises(InputError, match=r"newer meterlens.*99"):
        load_model(tmp_path, "segment", centres_of)


def test_a_pickle_is_never_loaded(tmp_path):
    header = json.dumps({"kind": "segment", "format_version": 1})
    np.savez(tmp_path / "model.npz", header=header, centres=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path, "segment", centres_of)


@given(place=st.floats(0, 0.999), cut=st.booleans())
def test_damage_is_refused_or_harmless(saved, place, cut):
    data = bytearray(saved.read_bytes())
    position = int(place * len(data))
    data[position] ^= 0x55
    damaged = saved.with_name("damaged.npz")
    damaged.write_bytes(data[:position] if cut else data)
    try:
        np.testing.assert_array_equal(load_model(damaged, "segment", centres_of), CENTRES)
    except InputError as error:
        assert "damaged" in str(error)
