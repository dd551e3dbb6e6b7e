import pytest

import meterlens as ml
from tests.analyses.segments.planted import readings


@pytest.fixture(scope="package")
def town():
    return readings({"evening": 12, "night": 9, "office": 6})


@pytest.fixture(scope="package")
def fitted(town):
    return ml.segment(town)
