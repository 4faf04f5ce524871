"""Keeps a simulation correct when the application uses real databases and sockets."""
