"""What names a variable, and how many there may be."""

Variable = str | int
"""A column's name, or its index in a plain array."""

MAX_VARIABLES = 4_096
