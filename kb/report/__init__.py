"""One HTML page about a knowledge base, for a reviewer."""
