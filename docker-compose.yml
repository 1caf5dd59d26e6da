# FYKE_SERVE__API_KEY=<a secret> docker compose up --build
# Recall and the console are then on localhost:8700, and Kafka is on localhost:9092.
name: fyke

x-fyke: &fyke
  build: .
  restart: unless-stopped
  init: true
  environment: &settings
    FYKE_KAFKA: kafka:19092
    FYKE_REDIS: redis://redis:6379
  volumes: [data:/data]
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 60s

  stream:
    <<: *fyke
    command: [stream]
    stop_grace_period: 20s

  serving:
    <<: *fyke
    # All of the container's addresses, and so the key; the host publishes the port on loopback only.
    command: [serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8700:8700"]
    environment:
      <<: *settings
      FYKE_SERVE__API_KEY: ${FYKE_SERVE__API_KEY:?set it to a secret of your own}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8700/readyz')"]
      interval: 10s
      start_period: 300s

  trainer:
    <<: *fyke
    command: [train, --every, "60"]

volumes:
  data:
  kafka:
  redis:
