"""The operations behind the views. They only read."""
