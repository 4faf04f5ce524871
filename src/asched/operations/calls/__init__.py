"""The operations behind the public calls that change something."""
