"""Generated tables for learners, and the road from one to decisions."""

import numpy as np

from kb.engine.engine import Engine
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Monitor, Options
from kb.learners.pairwise.points import Points
from kb.learners.pipeline import learn_rules
from support.tables import make_examples


class Listener(Monitor):
    def __init__(self):
        self.notes, self.tasks = [], []

    def note(self, text):
        self.notes.append(text)

    def progress(self, task, done, total=None):
        self.tasks.append(task)


def mixed_columns(rows=150, seed=0, gaps=0.0):
    """Three classes that overlap a little, told apart by `size`, `weight` and `colour` but not `noise`."""
    random = np.random.default_rng(seed)
    grade = random.choice(3, rows, p=[0.45, 0.33, 0.22])
    colour = np.where(random.random(rows) < 0.8, grade, random.integers(3, size=rows))
    columns = {
        "size": (10 + 3 * grade + random.normal(size=rows)).round(2).tolist(),
        "weight": (50 + 20 * grade + 9 * random.normal(size=rows)).round(1).tolist(),
        "noise": random.random(rows).round(3).tolist(),
        "colour": [["red", "green", "blue"][index] for index in colour],
    }
    columns = {
        name: [None if random.random() < gaps else c for c in cells] for name, cells in columns.items()
    }
    return columns | {"grade": [str(index + 1) for index in grade]}


def mixed_points(rows=150, seed=0, gaps=0.0):
    return Points.of(make_examples(mixed_columns(rows, seed, gaps), "grade"))


def learn(columns, method, monitor=None, **options):
    """The rules as their text gives them back. The last column is the target."""
    examples = make_examples(columns, list(columns)[-1])
    return parse_rules(print_rules(learn_rules(examples, method, Options(**options), monitor or Monitor())))


def decide(rules, table):
    return [[*rules.classes, None][index] for index in Engine(rules).decide(table)]


def share_equal(left, right):
    return np.mean([one == other for one, other in zip(left, right, strict=True)])
