# A fleet: see docs/deployment.md. Every secret comes from .env and has no default.

x-truant: &truant
  build: .
  restart: unless-stopped
  init: true
  env_file: .env
  environment:
    DATABASE_URL: postgres://truant:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/truant
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    SECRET_KEY: ${SECRET_KEY:?set it in .env}
    TRUANT_DATA_DIR: /data

services:
  web:
    <<: *truant
    command: [truant, serve, --bind, "0.0.0.0:8000"]
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/live')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *truant
    command: [celery, -A, dashboard.celery, worker]
    # The web server has migrated by the time that it is healthy.
    depends_on: &after-web
      web: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD-SHELL, "celery -A dashboard.celery inspect ping --timeout 10 --destination celery@$$(hostname)"]
      interval: 60s
      timeout: 30s

  beat:
    <<: *truant
    command: [celery, -A, dashboard.celery, beat]
    depends_on: *after-web
    healthcheck:
      # Beat touches this file about once a second.
      test: [CMD-SHELL, "find \"$$TRUANT_DATA_DIR\" -name beat-alive -mmin -2 | grep -q ."]
      interval: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    user: postgres
    environment:
      POSTGRES_USER: truant
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, truant]
      interval: 5s

  redis:
    # It only carries the signal to run a job, so it keeps nothing.
    image: redis:7
    restart: unless-stopped
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  prometheus:
    profiles: [prometheus]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    user: nobody
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

volumes:
  ledger:
  metrics:
