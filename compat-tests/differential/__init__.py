"""Sends the same random requests to Kafka and to Klamm, and compares the answers. See compat-tests/README.md."""
