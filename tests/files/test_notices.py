from tests.files.reading import home, lines, saved


def test_what_was_inferred_and_skipped_is_printed(tmp_path, cli):
    for name in ("a.csv", "b.csv"):
        saved(tmp_path / "in", lines("time;value;cost", "{e:%d/%m/%Y %H:%M};{c};1", home(days=5)) + "18/0", name)
    ran = cli("clean", tmp_path / "in", "--out", tmp_path / "out")
    assert ran.stderr.count("a row per reading") == 1
    assert "a.csv and 1 more: a row per reading; no unit stated" in ran.stderr
    assert "stamps mark the end; day before month; not counted: cost." in ran.stderr
    assert "b.csv: line 122." in ran.stderr
