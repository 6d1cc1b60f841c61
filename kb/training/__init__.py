"""Learning a knowledge base from a table, and fitting its points again."""
