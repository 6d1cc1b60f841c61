"""The spellings of numbers and times that every export reads, as regular expressions that any engine takes.

kb reads each of them in the same way. A back end's own parser takes more, such as `1_000` or `23:59:60`.
"""

DECIMAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
CLOCK = "(([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?|24:00(:00)?)"
