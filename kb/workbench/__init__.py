"""The workbench: kb's whole job in a browser. It calls the library, and draws the shared views."""

DEFAULT_PORT = 8400
