# docker compose up                       the proxy on 8787 in log mode, and its viewer on 8788
# docker compose --profile staging up     also two blocking replicas on 8797, and their viewer on 8798
#
# See docs/deployment.md.
name: turnguard

x-turnguard: &turnguard
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # The proxy's 30 s for open streams, and up to 50 s for late checks and a slow recorder or store.
  stop_grace_period: 80s

x-health: &health
  interval: 10s
  timeout: 5s
  start_period: 10s

x-proxy: &proxy
  <<: *turnguard
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8787); c.request('GET', '/_turnguard/health'); exit(c.getresponse().status != 200)"]

x-viewer: &viewer
  <<: *turnguard
  command: [view, --host, 0.0.0.0]
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8788); c.request('GET', '/_turnguard/health'); exit(c.getresponse().status != 200)"]

# Compose checks `${NAME:?}` for every profile, which would make staging's secrets a condition of
# a plain `up`. Left empty, they stop PostgreSQL and the replicas instead, each with its reason.
x-staging-store: &staging-store
  TURNGUARD_STORE: postgresql://turnguard@postgres/turnguard
  PGPASSWORD: ${POSTGRES_PASSWORD:-}

x-replica: &replica
  <<: *proxy
  profiles: [staging]
  command: [serve, --host, 0.0.0.0, --mode, block]
  environment:
    <<: *staging-store
    TURNGUARD_SECRET: ${TURNGUARD_SECRET:-}
    TURNGUARD_UPSTREAM: ${TURNGUARD_UPSTREAM:-}
    TURNGUARD_RULE: ${TURNGUARD_RULE:-}
    TURNGUARD_BLOCK_STATUS: ${TURNGUARD_BLOCK_STATUS:-}
  depends_on:
    postgres: {condition: service_healthy}

services:
  proxy:
    <<: *proxy
    command: [serve, --host, 0.0.0.0]
    environment:
      TURNGUARD_UPSTREAM: ${TURNGUARD_UPSTREAM:-}
      TURNGUARD_MODE: ${TURNGUARD_MODE:-}
      TURNGUARD_RULE: ${TURNGUARD_RULE:-}
      TURNGUARD_BLOCK_STATUS: ${TURNGUARD_BLOCK_STATUS:-}
    ports: ["127.0.0.1:8787:8787"]
    volumes: [records:/data]

  viewer:
    <<: *viewer
    environment:
      TURNGUARD_VIEW_TOKEN: ${TURNGUARD_VIEW_TOKEN:-}
    ports: ["127.0.0.1:8788:8788"]
    volumes: [records:/data]

  postgres:
    image: postgres:17-alpine
    profiles: [staging]
    restart: unless-stopped
    environment:
      POSTGRES_USER: turnguard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *health
      # Over TCP, since the server that first sets up the database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, turnguard]

  replica-1: *replica
  replica-2: *replica

  balancer:
    image: nginx:1.28-alpine
    profiles: [staging]
    restart: unless-stopped
    stop_grace_period: 45s
    ports: ["127.0.0.1:8797:8797"]
    volumes: [./deploy/nginx.conf:/etc/nginx/nginx.conf:ro]
    depends_on:
      # nginx resolves their names once, so it restarts when they are replaced.
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8797/_turnguard/health"]

  staging-viewer:
    <<: *viewer
    profiles: [staging]
    environment:
      <<: *staging-store
      TURNGUARD_VIEW_TOKEN: ${TURNGUARD_VIEW_TOKEN:-}
    ports: ["127.0.0.1:8798:8788"]
    depends_on:
      postgres: {condition: service_healthy}

volumes:
  records:
  postgres:
