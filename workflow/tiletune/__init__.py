"""tiletune turns matrix shapes and a daily budget into a verified, tuned GPU kernel library."""

from tiletune.library.runtime import Library

__all__ = ["Library"]
