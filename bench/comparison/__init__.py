"""Klamm and Apache Kafka side by side, on one Linux machine."""


class ComparisonError(Exception):
    """A broker or a tool did not do its part, so there is no figure."""
