"""The dry run behind `asched simulate`."""
