# The topic reaches its retention limit, and from then on each new segment costs an old one.
# Sized for a machine with two CPUs, which the generator shares. Brokers check retention every five minutes by default.
name: retention (small)

topics: 1
partitionsPerTopic: 12
producersPerTopic: 4
subscriptionsPerTopic: 1
consumerPerSubscription: 4
messageSize: 1024

producerRate: 20000
warmupDurationMinutes: 0.25
testDurationMinutes: 6

producerConfig: |
  acks=all
  linger.ms=1
  batch.size=131072
topicConfig: |
  segment.bytes=8388608
  retention.bytes=33554432
