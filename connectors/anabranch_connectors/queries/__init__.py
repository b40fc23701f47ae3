"""The one way to read a stream's results, and the answers that are worked out from them."""
