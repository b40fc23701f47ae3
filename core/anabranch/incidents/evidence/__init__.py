"""The kinds of evidence that each variable gives at each record."""
