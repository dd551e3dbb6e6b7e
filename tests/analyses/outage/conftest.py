import pytest

import meterlens as ml
from tests.analyses.outage.tables import QUICK, customers


@pytest.fixture(scope="session")
def trained():
    return ml.outage_train(customers(), **QUICK)
