"""The language server, which brings kb's analysis of rule text to any editor."""
