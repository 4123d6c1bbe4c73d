"""Runs Millrace or Apache Kafka as a child process, for the client tests and the benchmarks."""
