# A steady load for long enough that the drives are written over many times.
# Sized for a machine with two CPUs, which the generator shares.
name: long-run (small)

topics: 1
partitionsPerTopic: 24
producersPerTopic: 4
subscriptionsPerTopic: 1
consumerPerSubscription: 4
messageSize: 1024

producerRate: 10000
warmupDurationMinutes: 0.25
testDurationMinutes: 10

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
topicConfig: |
  segment.bytes=16777216
  retention.bytes=67108864
