"""Reading a table to learn from, whose column types come from its cells."""
