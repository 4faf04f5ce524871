"""Reads a jobs file: a scheduler that is written in TOML."""
