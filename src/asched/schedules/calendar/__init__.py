"""Oracle's calendar text, from its grammar to the times that it gives."""
