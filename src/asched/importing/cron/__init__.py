"""Reads a crontab."""
