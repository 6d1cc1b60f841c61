"""The rule language: its model, parser, printer and checks."""
