"""DMN, the standard in which other tools exchange decision tables. FEEL is its language of expressions.

`reading` walks a model's XML. `feel` turns each expression into one of the `values`, from which `draft`
builds rules. The other way, `writing` builds the XML, and `spelling` gives the FEEL in it.
"""

EXTENSION = "{urn:kb-rules}"
"""The namespace of the attributes that keep what only kb says: `required`, `internal` and `prefixed`."""


def claim_name(wanted: str, taken: dict[str, int], joint: str) -> str:
    """The name, with a number after it if it is taken. `taken` has each name's last number, and gains it."""
    name = wanted
    while name in taken:
        taken[wanted] += 1
        name = f"{wanted}{joint}{taken[wanted]}"
    taken[name] = 1
    return name
