"""How records are written. A format is one module here, and one line of `registry.FORMATS`."""
