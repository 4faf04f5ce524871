"""Simulated time: the event loop, and the clocks that follow it."""
