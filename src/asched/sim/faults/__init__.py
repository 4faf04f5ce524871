"""What can go wrong with a simulated scheduler, on request or at random."""
