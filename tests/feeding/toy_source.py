"""A source in one module: "waves:200" is that many records, written in the toy format."""

import math

from anabranch_connectors.formats.choosing import pieces_of


def waves(count):
    lines = (f"pump={row % 3} flow={math.sin(row)} level={math.cos(row)}\n" for row in range(count))
    return "".join(lines).encode()


class Waves:
    def __init__(self, name):
        self.name, self.size, self.done = name, 1, 0

    def pieces(self, columns, notices):
        return pieces_of([b"TOY\n", waves(int(self.name.partition(":")[2]))], None, columns, notices)
