# Two replicas behind a proxy, on PostgreSQL. See docs/deployment.md.
services:
  proxy:
    image: caddy:2
    configs:
      - source: proxy
        target: /etc/caddy/Caddyfile
    ports:
      - "127.0.0.1:8000:8000"
    depends_on:
      - chatloom
    restart: unless-stopped

  chatloom:
    build: .
    deploy:
      replicas: 2
    env_file: .env
    environment:
      CHATLOOM_DATABASE_URL: postgresql://chatloom@database/chatloom
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
      FORWARDED_ALLOW_IPS: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16  # only the proxy can reach them
    volumes:
      - ./apps:/apps:ro
    init: true
    stop_grace_period: 45s
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: chatloom
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "chatloom"]
      interval: 2s
      retries: 30
    restart: unless-stopped

configs:
  proxy:
    content: |
      :8000 {
        reverse_proxy {
          dynamic a chatloom 8000 {
            refresh 5s
          }
          lb_try_duration 5s
        }
      }

volumes:
  database:
