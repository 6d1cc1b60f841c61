"""From syntax trees to a valid rule set: names, types, and the checks that need the whole file."""
