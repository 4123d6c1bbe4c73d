# Three nodes. Run `docker compose up --build` in this directory.
# Clients on the host use localhost:9092, 9093 and 9094; those in the same network use node-1:19092.
name: millrace

x-node: &node
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  # Without this line the nodes run on epoll.
  security_opt: ["seccomp=./seccomp.json"]
  ulimits:
    memlock: -1
    nofile: 1048576
  stop_grace_period: 2m
  restart: on-failure

x-settings: &settings
  KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:19093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@node-1:19093,2@node-2:19093,3@node-3:19093
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
  KAFKA_MIN_INSYNC_REPLICAS: "2"
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "3"
  KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "3"
  KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "2"
  # The three share one machine.
  KAFKA_MILLRACE_CORES: "2"

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9404:9404"]
    volumes: ["node-1:/var/lib/millrace"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://node-1:19092

  node-2:
    <<: *node
    ports: ["127.0.0.1:9093:9092", "127.0.0.1:9405:9404"]
    volumes: ["node-2:/var/lib/millrace"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9093,INTERNAL://node-2:19092

  node-3:
    <<: *node
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9406:9404"]
    volumes: ["node-3:/var/lib/millrace"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9094,INTERNAL://node-3:19092

volumes:
  node-1:
  node-2:
  node-3:
