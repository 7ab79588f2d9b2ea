# `docker compose up` serves on 127.0.0.1:8000. For several replicas, see deploy/compose.yml.
name: tensorwire

services:
  tensorwire:
    build: .
    ports:
      - 127.0.0.1:8000:8000
    environment:
      # Safe only while the port is published on loopback alone. Keys, if given, are enforced.
      TENSORWIRE_ALLOW_ANONYMOUS: "true"
      TENSORWIRE_API_KEYS:
      TENSORWIRE_STORE: /var/lib/tensorwire
    volumes:
      - store:/var/lib/tensorwire
    # The memory budget defaults to half of this.
    mem_limit: 1g
    memswap_limit: 1g
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # PID 1 ignores a SIGTERM that arrives before it has set its handler.
    init: true
    # The lame duck (1 s), DEADLINE_S (60 s), and time to move the body and the reply.
    stop_grace_period: 100s
    restart: unless-stopped

volumes:
  store:
