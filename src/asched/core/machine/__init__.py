"""The job state machine: the only code that changes a job's state or counters. It begins in `transition`."""
