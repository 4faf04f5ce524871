"""`asched simulate`, and its reports."""
