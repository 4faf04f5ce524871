"""The tasks that come with asched."""
