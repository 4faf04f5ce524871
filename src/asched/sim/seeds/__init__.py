"""Runs a scenario under many seeds."""
