"""Decides which instances a run spends its budget on."""
