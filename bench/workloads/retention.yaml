# The topic reaches its retention limit, and from then on each new segment costs an old one.
# Sized for three brokers with 24 CPUs and NVMe drives each.
name: retention

topics: 1
partitionsPerTopic: 288
producersPerTopic: 4
subscriptionsPerTopic: 1
consumerPerSubscription: 4
messageSize: 1024

producerRate: 1000000
warmupDurationMinutes: 5
testDurationMinutes: 120

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
topicConfig: |
  retention.bytes=4294967296
