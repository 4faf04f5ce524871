"""What a scheduler adds to a client: it joins the store, holds a lease and runs jobs."""
