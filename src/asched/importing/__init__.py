"""Turns an Oracle script or a crontab into a jobs file."""
