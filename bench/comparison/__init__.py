"""Millrace beside Apache Kafka: the same settings, the same work, one after the other."""
