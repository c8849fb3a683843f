"""tiletune turns matrix shapes and a daily budget into a verified, tuned GPU kernel library."""

from tiletune.library.runtime import Library

__version__ = "0.1.0"
__all__ = ["Library"]
