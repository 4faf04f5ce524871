"""Where jobs and their history live. `protocol` says what a store must do."""
