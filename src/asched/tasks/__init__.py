"""Users' code: how it is registered, called, and told of its run."""
