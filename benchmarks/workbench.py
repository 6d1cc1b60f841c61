"""What the workbench computes after a pause in typing, for 200 rules on 100,000 rows of 20 columns."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas

import kb
from benchmarks.harness import Figure, best_time
from kb.changes.effect import measure_effect
from kb.store.working import WorkingCopy
from kb.tables.formats.held import HeldTable
from kb.tables.formats.opening import open_source
from kb.views.editing import changed_rows_view, effect_view
from kb.workbench.drawing import markup
from kb.workbench.session import review

OPTIONS = kb.ReadOptions()


def measure(_: Path) -> Iterator[Figure]:
    random, names = np.random.default_rng(0), [f"x{number}" for number in range(20)]
    frame = pandas.DataFrame(random.normal(size=(100_000, 20)).round(3), columns=names)
    frame["y"] = np.where(frame.x0 + random.normal(size=len(frame)) > 1, "bad", "good")
    lines = ["target y: good, bad", *(f"attribute {name}: number" for name in names), "decide by score"]
    for number in range(200):
        tests = (f"{name} > {random.normal():.2f}" for name in random.choice(names, 2, replace=False))
        lines.append(f"if {' and '.join(tests)} then {('good', 'bad')[number % 2]} +{random.random():.2f}")
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"), index=False)
        store = kb.Store(Path(folder, "kb.db"))
        saved = store.save(kb.parse("\n".join(lines)), "rules")
        copy, edited = WorkingCopy(store, "rules"), saved.text + "if x0 > 1 then bad +3\n"
        with open_source(path, OPTIONS) as source:
            table = HeldTable(path, source)

            def answer(with_rows: bool) -> None:
                effect = measure_effect(saved, review(copy, edited).base, table, OPTIONS)
                markup([*effect_view(effect, True), *(changed_rows_view(effect) if with_rows else ())])

            first, whole = (
                best_time(lambda each=each: answer(each), clock=time.process_time) for each in (False, True)
            )
    yield Figure("problems and measures after an edit", first, "s", at_most=0.5)
    yield Figure("the same, with the changed rows and their reasons", whole, "s", at_most=0.5)
