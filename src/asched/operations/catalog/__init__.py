"""Stores definitions, and keeps the jobs that use them up to date."""
