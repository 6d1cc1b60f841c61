"""Learn rules from a table, edit them as text, and run them at compiled speed."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
