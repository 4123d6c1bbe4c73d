# Keys spread each producer's records over all partitions, so most batches hold one record.
# Sized for three brokers with 24 CPUs and NVMe drives each.
name: keyed-batches

topics: 1
partitionsPerTopic: 288
producersPerTopic: 100
subscriptionsPerTopic: 1
consumerPerSubscription: 100
messageSize: 1024
keyDistributor: KEY_ROUND_ROBIN

producerRate: 500000
warmupDurationMinutes: 5
testDurationMinutes: 30

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
topicConfig: |
  retention.bytes=8589934592
