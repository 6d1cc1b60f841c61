"""From text to a valid rule set: statements, tokens, syntax trees, then names and types."""
