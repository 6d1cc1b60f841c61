"""Rules as a workbook of decision tables, and back."""

from kb.grammar.problems import Problem


class DoubtfulCell(UserWarning):
    """A cell that may not mean what it is read as. Each reading of its workbook warns of it."""

    def __init__(self, source: str, problem: Problem) -> None:
        super().__init__(f"{source}: {problem.message}; {problem.fix}")
        self.problem = problem
