"""Arguments, results and payloads as JSON."""
