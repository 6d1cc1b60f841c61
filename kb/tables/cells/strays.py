"""The error for words among numbers, dates or times. It lists them all, so that one try settles them."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from kb.grammar.messages import KbError, Phrase, Text, option, phrase
from kb.wording import all_shown, shown

_MOST_WORDS = 20
"""With more different words than this, a column is not one of numbers with a few gaps."""


class StrayWords(KbError):
    """`first` places the first stray cell, and `words` has every column's stray words.

    `missing` has the words that already mean missing and that a new `missing` option must repeat.
    `settling` is that option, or None if there are too many words to name.
    """

    def __init__(
        self, first: Text, words: Mapping[str, Sequence[str]], missing: Iterable[str], advice: Text = ""
    ) -> None:
        self.first, self.words = first, words
        strays = dict.fromkeys(word for own in words.values() for word in own)
        is_few = all(len(own) <= _MOST_WORDS for own in words.values())
        self.settling: Phrase | None = option("missing", [*missing, *strays]) if is_few else None
        text = phrase(first) + "."
        if len(strays) > 1 or len(words) > 1:
            each = (f"{all_shown(own, _MOST_WORDS)} in {shown(name)}" for name, own in words.items())
            text += f" The stray cells are {'; '.join(each)}."
        text += " Correct such cells" + phrase(advice) + "."
        if self.settling:
            text += " If they mean missing, pass " + self.settling
        super().__init__("bad-cell", text)


def in_training(
    faults: Sequence[StrayWords], missing: Collection[str], inferred: Sequence[str]
) -> StrayWords:
    """One error for all the columns of a table to learn from. The `inferred` ones have no declared type."""
    words = {name: own for fault in faults for name, own in fault.words.items()}
    advice = phrase(", or delete their rows if those hold units or totals")
    if free := [name for name in words if name in inferred]:
        advice += ". If they are values, pass " + option("as_category", free)
    return StrayWords(faults[0].first, words, missing, advice)
