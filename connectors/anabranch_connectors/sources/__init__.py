"""Where records come from. A source is one module here, and one line of `registry.SOURCES`."""
