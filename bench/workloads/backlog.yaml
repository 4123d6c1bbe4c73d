# The consumers wait until they are far behind, and must then catch up while the producers go on.
# Sized for three brokers with 24 CPUs and NVMe drives each.
name: backlog

topics: 1
partitionsPerTopic: 288
producersPerTopic: 4
subscriptionsPerTopic: 1
consumerPerSubscription: 4
messageSize: 1024

producerRate: 1000000
consumerBacklogSizeGB: 5000
warmupDurationMinutes: 5

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
