"""Reads an Oracle script, and replays its calls."""
