"""What users write down, how it is checked, and its stored form."""
