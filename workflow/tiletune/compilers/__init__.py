"""Finds and runs compilers and linkers. They know no kernel."""
