"""Tests of the container image, which `compat-tests/image` builds and runs."""
