"""Verifies and times candidates."""
