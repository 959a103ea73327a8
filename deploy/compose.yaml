# Tidings on PostgreSQL. Put DATABASE_PASSWORD, and the variables that tidings.yaml reads, in .env beside this file.
name: tidings

x-tidings: &tidings
  build:
    context: ..
    dockerfile: deploy/Containerfile
  env_file: .env
  environment:
    TIDINGS_CONFIG: /etc/tidings/tidings.yaml
    PGPASSWORD: ${DATABASE_PASSWORD:?set it in deploy/.env}
  volumes:
    - ./tidings.yaml:/etc/tidings/tidings.yaml:ro
    - files:/var/lib/tidings/data
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Sends in flight are finished and recorded before it stops.
  stop_grace_period: 2m
  depends_on:
    database: {condition: service_healthy}

services:
  server:
    <<: *tidings
    # A proxy on the host reaches the container from the network's gateway.
    command: [serve, --host, 0.0.0.0, --port, "8000", --trusted-proxy, 172.30.80.1/32]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz', timeout=8)"]
      interval: 30s
      timeout: 10s
      start_period: 30s

  # The server has a worker of its own. For more: docker compose up --detach --scale worker=3
  worker:
    <<: *tidings
    command: [worker]
    scale: 0

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: tidings
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the server that sets up a new database listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tidings]
      interval: 5s
      retries: 12

networks:
  default:
    ipam:
      config: [{subnet: 172.30.80.0/24, gateway: 172.30.80.1}]

volumes:
  database:
  files:
