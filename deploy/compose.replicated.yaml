# The roles of compose.yaml on three databases, two brokers and three sentinels. See docs/deployment.md.
name: agenttrace-replicated

# A stopped container leaves Docker's DNS, and a sentinel that waits for a name does no failover.
# So each server has a fixed address, which the others read from /etc/hosts.
x-hosts: &hosts
  database-0: &database-0 ${NETWORK:-172.29.77}.10
  database-1: &database-1 ${NETWORK:-172.29.77}.11
  database-2: &database-2 ${NETWORK:-172.29.77}.12
  broker-0: &broker-0 ${NETWORK:-172.29.77}.20
  broker-1: &broker-1 ${NETWORK:-172.29.77}.21
  sentinel-0: &sentinel-0 ${NETWORK:-172.29.77}.30
  sentinel-1: &sentinel-1 ${NETWORK:-172.29.77}.31
  sentinel-2: &sentinel-2 ${NETWORK:-172.29.77}.32

x-script: &script ./server.sh:/scripts/server.sh:ro

x-server: &server
  image: redis:8.2.2
  restart: unless-stopped
  user: redis
  environment:
    REDISCLI_AUTH: ${DATABASE_PASSWORD:?set it in deploy/.env}
    BROKER_PASSWORD: ${BROKER_PASSWORD:?set it in deploy/.env}
  entrypoint: [sh, /scripts/server.sh, start]
  extra_hosts: *hosts
  healthcheck:
    test: [CMD, sh, /scripts/server.sh, check]
    interval: 5s
    timeout: 10s
    start_period: 60s

x-database: &database
  <<: *server
  image: falkordb/falkordb-server:v4.22.1

x-role: &role
  environment:
    AGENTTRACE_GRAPH_URL: redis+sentinel://:${DATABASE_PASSWORD}@sentinel-0,sentinel-1,sentinel-2/database
    AGENTTRACE_BROKER_URL: redis+sentinel://:${BROKER_PASSWORD}@sentinel-0,sentinel-1,sentinel-2/broker?sentinel_password=${DATABASE_PASSWORD}
  extra_hosts: *hosts

# For the order in which they stop. None needs to be healthy, since a role must start with one away.
x-servers: &servers
  database-0: &started {condition: service_started}
  database-1: *started
  database-2: *started
  broker-0: *started
  broker-1: *started
  sentinel-0: *started
  sentinel-1: *started
  sentinel-2: *started

services:
  database-0:
    <<: *database
    hostname: database-0
    networks: {default: {ipv4_address: *database-0}}
    volumes: [*script, "graph-0:/var/lib/falkordb/data"]

  database-1:
    <<: *database
    hostname: database-1
    networks: {default: {ipv4_address: *database-1}}
    volumes: [*script, "graph-1:/var/lib/falkordb/data"]

  database-2:
    <<: *database
    hostname: database-2
    networks: {default: {ipv4_address: *database-2}}
    volumes: [*script, "graph-2:/var/lib/falkordb/data"]

  broker-0:
    <<: *server
    hostname: broker-0
    networks: {default: {ipv4_address: *broker-0}}
    volumes: [*script]

  broker-1:
    <<: *server
    hostname: broker-1
    networks: {default: {ipv4_address: *broker-1}}
    volumes: [*script]

  sentinel-0:
    <<: *server
    hostname: sentinel-0
    networks: {default: {ipv4_address: *sentinel-0}}
    volumes: [*script, "sentinel-0:/data"]

  sentinel-1:
    <<: *server
    hostname: sentinel-1
    networks: {default: {ipv4_address: *sentinel-1}}
    volumes: [*script, "sentinel-1:/data"]

  sentinel-2:
    <<: *server
    hostname: sentinel-2
    networks: {default: {ipv4_address: *sentinel-2}}
    volumes: [*script, "sentinel-2:/data"]

  api:
    <<: *role
    extends: {file: compose.yaml, service: api}
    depends_on: !override
      <<: *servers

  coordinator:
    <<: *role
    extends: {file: compose.yaml, service: coordinator}
    depends_on: !override
      <<: *servers

  executor:
    <<: *role
    extends: {file: compose.yaml, service: executor}
    depends_on: !override
      <<: *servers

  verifier:
    <<: *role
    extends: {file: compose.yaml, service: verifier}
    depends_on: !override
      <<: *servers

  recovery:
    <<: *role
    extends: {file: compose.yaml, service: recovery}
    depends_on: !override
      <<: *servers

  flower:
    <<: *role
    extends: {file: compose.yaml, service: flower}
    depends_on: !override
      <<: *servers

networks:
  default:
    ipam:
      config:
        - subnet: ${NETWORK:-172.29.77}.0/24
          ip_range: ${NETWORK:-172.29.77}.128/25  # so that no role takes a server's address

volumes:
  graph-0:
  graph-1:
  graph-2:
  sentinel-0:
  sentinel-1:
  sentinel-2:
  workspaces:
  blobs:
