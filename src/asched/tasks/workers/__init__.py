"""The threads and processes that run plain functions."""
