"""What a test can tell its simulation."""
