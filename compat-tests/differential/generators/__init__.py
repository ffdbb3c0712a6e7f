"""For each API, what makes a random request and learns from its answer."""
