"""Between the bus and the methods: long form to wide, keys, rates and sums of events."""
