"""A rule file that a person is editing, which outlives the editor and the process."""

from pathlib import Path

from kb.files import whole_file
from kb.grammar.model import RuleSet
from kb.grammar.parser import read_rules, read_text
from kb.grammar.problems import LINE_BREAK, Problem, RuleError, visible
from kb.wording import counted

MARK = "#> !! "


class Draft:
    """A file being edited. It starts from `original`, unless an earlier draft is still at `path`."""

    def __init__(self, path: Path, original: str) -> None:
        self.path = path
        self._original = original
        if not path.exists():
            _write(path, original)

    def text(self) -> str:
        """The draft's text without the error marks."""
        return "\n".join(line for line in LINE_BREAK.split(read_text(self.path)) if not line.startswith(MARK))

    def rules(self) -> RuleSet:
        return read_rules(self.path)

    def is_changed(self) -> bool:
        return self.path.exists() and self.path.read_bytes() != self._original.encode()

    def mark(self, error: RuleError) -> None:
        """Writes each error under its line, as a note that reading drops."""
        lines = LINE_BREAK.split(error.text)
        below: dict[int, list[str]] = {}
        for problem in error.problems:
            below.setdefault(min(problem.line, len(lines)), []).append(_mark(problem))
        count = counted(len(error.problems), "error")
        marked = [
            f"{MARK}Not saved: {count}, marked !! below. To stop, quit without a change.",
            *below.get(0, []),
        ]
        for number, line in enumerate(lines, 1):
            if not line.startswith(MARK):
                marked.append(line)
            marked += below.get(number, [])
        _write(self.path, "\n".join(marked))

    def copy_to(self, path: Path) -> None:
        _write(path, self.text())


def _mark(problem: Problem) -> str:
    fix = f"; {problem.fix}" if problem.fix else ""
    # After a note, a space and `#` would start a comment.
    return MARK + visible(f"error[{problem.code}]: {problem.message}{fix}").replace(" #", "#")


def _write(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(text.encode())
