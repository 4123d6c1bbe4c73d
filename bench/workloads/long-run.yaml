# A steady load for long enough that the drives are written over many times.
# Sized for three brokers with 24 CPUs and NVMe drives each.
name: long-run

topics: 1
partitionsPerTopic: 288
producersPerTopic: 4
subscriptionsPerTopic: 1
consumerPerSubscription: 4
messageSize: 1024

producerRate: 1000000
warmupDurationMinutes: 5
testDurationMinutes: 1440

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
topicConfig: |
  retention.bytes=8589934592
