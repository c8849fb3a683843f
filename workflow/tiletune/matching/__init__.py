"""Finds the row of a table that serves a query. kernels/matching does the same in C++."""
