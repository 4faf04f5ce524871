"""Runs on a time axis, as SVG. The simulation's report and the dashboard share it."""
