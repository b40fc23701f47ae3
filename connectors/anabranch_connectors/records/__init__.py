"""From raw cells to records: each column's role, and numbers and times as people spell them."""
