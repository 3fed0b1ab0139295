# Reads deploy/.env: POSTGRES_PASSWORD (letters and digits), GUARD_ADMIN_TOKEN and provider keys.
name: guard

services:
  guard:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    env_file: .env
    environment:
      GUARD_CONFIG: /etc/guard/guard.toml
      GUARD_DATABASE: postgresql://guard:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/guard
      GUARD_ADMIN_TOKEN: ${GUARD_ADMIN_TOKEN:?set it in deploy/.env}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      # The folder, since a mounted file keeps its old text when an editor replaces it.
      - ./config:/etc/guard:ro
      - spool:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      nofile: 65536
    stop_grace_period: 50s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: guard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that initialises a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, guard]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  spool:
  ledger:
