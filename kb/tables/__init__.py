"""Reading and writing tables, for every command and for the Python API."""
