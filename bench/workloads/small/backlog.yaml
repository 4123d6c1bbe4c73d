# The consumers wait until they are far behind, and must then catch up while the producers go on.
# Sized for a machine with two CPUs, which the generator shares. The backlog may fit in its page cache.
name: backlog (small)

topics: 1
partitionsPerTopic: 24
producersPerTopic: 4
subscriptionsPerTopic: 1
consumerPerSubscription: 4
messageSize: 1024

producerRate: 40000
consumerBacklogSizeGB: 1
warmupDurationMinutes: 0.25

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
