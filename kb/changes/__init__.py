"""What an edit changed: in the text, and for the rows of a table."""
