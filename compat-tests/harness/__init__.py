"""What the scenarios stand on: brokers, client drivers and waiting."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
