import shutil

import pytest

from support.commands import FIELD_GUIDE, PENGUINS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(PENGUINS, tmp_path)
    shutil.copy(FIELD_GUIDE, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
