# Fifty producers and fifty consumers, so that batches are small and requests are many.
# Sized for three brokers with 24 CPUs and NVMe drives each.
name: many-clients

topics: 1
partitionsPerTopic: 288
producersPerTopic: 50
subscriptionsPerTopic: 1
consumerPerSubscription: 50
messageSize: 1024

producerRate: 1000000
warmupDurationMinutes: 5
testDurationMinutes: 30

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
topicConfig: |
  retention.bytes=8589934592
