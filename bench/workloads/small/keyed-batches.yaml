# Keys spread each producer's records over all partitions, so most batches hold one record.
# Sized for a machine with two CPUs, which the generator shares.
name: keyed-batches (small)

topics: 1
partitionsPerTopic: 100
producersPerTopic: 10
subscriptionsPerTopic: 1
consumerPerSubscription: 10
messageSize: 1024
keyDistributor: KEY_ROUND_ROBIN

producerRate: 10000
warmupDurationMinutes: 0.25
testDurationMinutes: 0.5

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
