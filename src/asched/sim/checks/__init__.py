"""What a simulation records and checks as it goes."""
