"""What must follow a transition in the same transaction: chains move on, and events reach their listeners."""
