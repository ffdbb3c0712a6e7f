# A cluster of three nodes, which this machine reaches at 127.0.0.1:9092, 9093 and 9094. Other containers on the same
# network use klamm-1:19092.
#
#   openssl rand -hex 32 > docker/secret
#   docker compose -f docker/compose.yaml up --build

name: klamm

x-node: &node
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  secrets:
    - klamm

x-settings: &settings
  KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT
  KLAMM_PEER_LISTEN: ":9645"
  KLAMM_PEER_JOIN: klamm-1:9645,klamm-2:9645,klamm-3:9645
  KLAMM_PEER_SECRET_FILE: /run/secrets/klamm

services:
  klamm-1:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INSIDE://klamm-1:19092,HOST://127.0.0.1:9092
      KLAMM_PEER_ADVERTISE: klamm-1:9645
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - klamm-1:/var/lib/klamm

  klamm-2:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INSIDE://klamm-2:19092,HOST://127.0.0.1:9093
      KLAMM_PEER_ADVERTISE: klamm-2:9645
    ports:
      - 127.0.0.1:9093:9092
    volumes:
      - klamm-2:/var/lib/klamm

  klamm-3:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INSIDE://klamm-3:19092,HOST://127.0.0.1:9094
      KLAMM_PEER_ADVERTISE: klamm-3:9645
    ports:
      - 127.0.0.1:9094:9092
    volumes:
      - klamm-3:/var/lib/klamm

secrets:
  klamm:
    file: secret

volumes:
  klamm-1:
  klamm-2:
  klamm-3:
