"""A store in this process's memory. Simulations use it too."""
