"""What the whole stream shows: a sample of it, and the peaks of its density."""
