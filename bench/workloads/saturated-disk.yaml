# As much as the broker takes with acks=1, in a closed loop. The rate is the result.
# Sized for three brokers with 24 CPUs and NVMe drives each.
name: saturated-disk

topics: 1
partitionsPerTopic: 288
producersPerTopic: 10
subscriptionsPerTopic: 1
consumerPerSubscription: 10
messageSize: 1024

producerRate: max
warmupDurationMinutes: 5
testDurationMinutes: 30

producerConfig: |
  acks=1
  linger.ms=1
  batch.size=1000000
topicConfig: |
  retention.bytes=8589934592
