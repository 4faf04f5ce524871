"""What every layer uses: time as integers, names, the timer wheel, small pieces of English."""
