"""Each feature as a job of a given size, timed on Klamm and on Apache Kafka."""
