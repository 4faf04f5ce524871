"""Calls to a store from an event loop. They need no node."""
