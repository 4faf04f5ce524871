"""Drives the state machine: wheel, claim, task, outcome, store."""
