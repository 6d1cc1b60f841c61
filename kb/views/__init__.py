"""Each result as a view, which the terminal, the report and a notebook draw."""
