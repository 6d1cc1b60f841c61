import pytest

import kb
from support.commands import FIELD_GUIDE, run


@pytest.mark.parametrize(("ending", "name"), [(".py", "python"), (".mjs", "javascript"), (".PMML", "pmml")])
def test_the_ending_picks_the_format(tmp_path, ending, name):
    run("export", FIELD_GUIDE, "-o", path := tmp_path / f"model{ending}")
    assert path.read_text("utf-8") == kb.load(FIELD_GUIDE).export(name)


@pytest.mark.parametrize("name", ["model.onnx", "model.js", "model"])
def test_an_unknown_ending_is_an_error_unless_the_format_is_named(tmp_path, name):
    failed = run("export", FIELD_GUIDE, "-o", path := tmp_path / name, code=1)
    assert ".pmml" in failed.stderr and "--format" in failed.stderr
    assert not path.exists()
    run("export --format javascript", FIELD_GUIDE, "-o", path)
    assert "export function decide" in path.read_text("utf-8")
