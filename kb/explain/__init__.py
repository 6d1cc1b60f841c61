"""Why the rules decided as they did, for one case or for every row of a table."""
