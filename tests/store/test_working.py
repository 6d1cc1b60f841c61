"""Unsaved work, and a table that is held in memory while it is edited."""

import pytest

import kb
from kb.store.working import WorkingCopy, unsaved_work
from kb.tables.formats.held import HeldTable
from kb.tables.formats.opening import open_source
from support.commands import PENGUINS
from support.serving import LOANS, save


@pytest.fixture
def store(tmp_path):
    save(tmp_path / "kb.db", "loans", LOANS)
    return kb.Store(tmp_path / "kb.db", "Ann")


def test_work_is_kept_beside_the_store_until_it_is_saved(store):
    before, copy = store.path.read_bytes(), WorkingCopy(store, "loans")
    copy.text += "# not valid\nif"
    copy.keep()
    (store.path.parent / "kb.db.drafts" / "spoiled.json").write_text("{")
    (kept,) = unsaved_work(store)
    assert store.path.read_bytes() == before
    resumed = WorkingCopy(store, "loans", resumed=kept)
    with pytest.raises(kb.RuleError):
        resumed.save()
    resumed.text = resumed.text.removesuffix("if")
    assert "# not valid" in resumed.save("why").text and unsaved_work(store) == []


def test_resumed_work_knows_the_version_that_it_started_from(store):
    copy = WorkingCopy(store, "loans")
    copy.text = copy.text.replace("age < 18", "age < 21")
    copy.keep()
    newer = save(store.path, "loans", LOANS.replace("otherwise decline", "otherwise approve"))
    resumed = WorkingCopy(store, "loans", resumed=unsaved_work(store)[0])
    with pytest.raises(kb.KbError, match="saved meanwhile"):
        resumed.save()
    resumed.move_to(newer, resumed.merged_with(newer))
    assert "age < 21" in resumed.save().text and "otherwise approve" in store.load().text


def test_a_fit_on_a_held_table_keeps_its_record_through_a_restart(store):
    with open_source(PENGUINS, kb.ReadOptions()) as source:
        held = HeldTable(PENGUINS, source)
        learned = kb.learn(held, method="list")
        assert learned.record == kb.learn(PENGUINS, method="list").record
        for _ in range(2):
            assert learned.evaluate(held).to_dict() == learned.evaluate(PENGUINS).to_dict()
    copy = WorkingCopy(store, "birds")
    copy.take_fit(learned, "learn")
    copy.keep()
    WorkingCopy(store, "birds", resumed=unsaved_work(store)[0]).save()
    (version,) = store.history("birds")
    assert (version.action, version.record.validation) == ("learn", learned.record.validation)


def test_a_fit_that_was_undone_leaves_no_record(store):
    copy = WorkingCopy(store, "loans")
    copy.take_fit(kb.learn(PENGUINS, method="list", validate=False), "learn")
    copy.text = LOANS.replace("age < 18", "age < 21")
    assert copy.save().record.training is None and store.history()[0].action == "edit"
