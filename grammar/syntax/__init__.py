"""From text to syntax trees: statements, tokens, the LALR parser, and hints for what it rejects."""
