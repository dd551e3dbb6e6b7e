import re
from pathlib import Path

import pytest

METHODS = Path(__file__).resolve().parents[3] / "docs" / "methods"


@pytest.mark.parametrize("page", ["fuzzy-c-means", "ensemble", "subspace"])
def test_the_examples_run(page):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (METHODS / f"{page}.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    assert set(names["model"].labels_) == {0, 1, 2}
