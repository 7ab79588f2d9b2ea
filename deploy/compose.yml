# nginx in front of several replicas:
#   TENSORWIRE_API_KEYS=... REPLICAS=4 docker compose -f deploy/compose.yml up --build
name: tensorwire-replicas

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The lame duck (1 s), DEADLINE_S (60 s), and time to move the body and the reply.
  stop_grace_period: 100s
  restart: unless-stopped

services:
  tensorwire:
    <<: *hardened
    build: ..
    deploy:
      replicas: ${REPLICAS:-2}
    environment:
      TENSORWIRE_API_KEYS: ${TENSORWIRE_API_KEYS:?set it to one or more keys, separated by commas}
      # For a store: s3://bucket/prefix, and what reaches it. Each is passed on only if it is set.
      # With no keys, the replicas use the EC2 instance's role.
      TENSORWIRE_STORE:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_REGION:
      AWS_ENDPOINT_URL:
    volumes:
      # Each replica's copies of the bucket's entries.
      - /var/cache/tensorwire
    # The thread count follows the first limit, and the memory budget the second.
    cpus: ${REPLICA_CPUS:-2}
    mem_limit: ${REPLICA_MEMORY:-1g}
    memswap_limit: ${REPLICA_MEMORY:-1g}
    # PID 1 ignores a SIGTERM that arrives before it has set its handler.
    init: true

  nginx:
    <<: *hardened
    # Copied in: a mounted file keeps the clone's mode, which may hide it from this user.
    build:
      context: .
      dockerfile_inline: |
        FROM nginx:1.30-alpine
        COPY --chmod=644 nginx.conf /etc/nginx/tensorwire.conf
    user: "101:101"
    entrypoint: [nginx, -p, /tmp, -e, stderr, -c, /etc/nginx/tensorwire.conf]
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8080
    volumes:
      # Bodies are spooled here. On a tmpfs they would count as memory.
      - /tmp
    mem_limit: 256m
    depends_on:
      tensorwire:
        condition: service_healthy
