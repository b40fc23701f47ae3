"""Evidence that logs have: the rate of events, and the mix of their text."""
