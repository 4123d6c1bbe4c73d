# As much as the broker takes with acks=1, in a closed loop. The rate is the result.
# Sized for a machine with two CPUs, which the generator shares. It writes several gigabytes, and reads none.
name: saturated-disk (small)

topics: 1
partitionsPerTopic: 12
producersPerTopic: 2
subscriptionsPerTopic: 1
consumerPerSubscription: 0
messageSize: 8192

producerRate: max
warmupDurationMinutes: 0.05
testDurationMinutes: 0.25

producerConfig: |
  acks=1
  linger.ms=1
  batch.size=1000000
topicConfig: |
  segment.bytes=134217728
