"""The manual's worked examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = {str(page.relative_to(ROOT)): page for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]}
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [name for name, page in PAGES.items() if EXAMPLE.search(page.read_text("utf-8"))]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_run(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python_names = {}
    for language, code in EXAMPLE.findall(PAGES[name].read_text("utf-8")):
        if language == "python":
            exec(code, python_names)
            continue
        for line in filter(str.strip, code.replace("\\\n", " ").splitlines()):
            program, *words = shlex.split(line, comments=True)
            ran = cli(*words)
            assert (program, ran.status) == ("meterlens", 0), f"{line}\n{ran.stderr}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for name, page in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((name, link))
    assert broken == []
