# Written for three nodes of apache/kafka. The secret is all that was added.
x-node: &node
  image: localhost/klamm:test
  secrets:
    - klamm

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_LISTENERS: PLAINTEXT://:19092,CONTROLLER://:9093,HOST://:9092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 3
  KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 2
  CLUSTER_ID: dGhyZWUtbm9kZXMta2xhbQ
  KLAMM_PEER_SECRET_FILE: /run/secrets/klamm

services:
  kafka-1:
    <<: *node
    ports:
      - 127.0.0.1:9092:9092
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-1:19092,HOST://127.0.0.1:9092

  kafka-2:
    <<: *node
    ports:
      - 127.0.0.1:9093:9092
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-2:19092,HOST://127.0.0.1:9093

  kafka-3:
    <<: *node
    ports:
      - 127.0.0.1:9094:9092
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-3:19092,HOST://127.0.0.1:9094

secrets:
  klamm:
    file: secret
