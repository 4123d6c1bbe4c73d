# Fifty producers and fifty consumers, so that batches are small and requests are many.
# Sized for a machine with two CPUs, which the generator shares.
name: many-clients (small)

topics: 1
partitionsPerTopic: 100
producersPerTopic: 50
subscriptionsPerTopic: 1
consumerPerSubscription: 50
messageSize: 1024

producerRate: 5000
warmupDurationMinutes: 0.25
testDurationMinutes: 0.5

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
