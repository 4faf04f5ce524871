"""What runs on the event loop: it opens stores, hands them operations, and starts tasks."""
