"""The rules laid out for reading, as records and as a view."""
