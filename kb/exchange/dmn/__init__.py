"""DMN, the standard in which other tools exchange decision tables. FEEL is its language of expressions.

`reading` walks a model's XML. `feel` turns each expression into one of the `values`, from which `draft`
builds rules. The other way, `writing` builds the XML, and `spelling` gives the FEEL in it.
"""

EXTENSION = "{urn:kb-rules}"
"""The namespace of the attributes that keep what only kb says: `required`, `internal` and `prefixed`."""


def claim_name(wanted: str, taken: set[str], joint: str) -> str:
    """The name, with a number after it if it is taken. It is then added to those."""
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}{joint}{number}"
    taken.add(name)
    return name
