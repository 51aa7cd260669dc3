# HTTPS for the site: Caddy in front of the distributor (docs/production.md). It needs Compose 2.24 or later.
# In .env, set DEVRAL_DOMAIN to the site's name, or to localhost for a certificate from a local authority.
#   docker compose -f compose.yaml -f compose/https.yaml up --wait

services:
  # It believes what it is told of a client, so only Caddy may lead to it from outside.
  distributor:
    environment:
      DEVRAL_TRUST_FORWARDED: "true"
    ports: !reset []

  https:
    # For the hardening, and for the build's context, which is elsewhere in a folder from `devral init`.
    extends: {file: compose.yaml, service: distributor}
    image: devral-https:0.2.0
    build: {target: https}
    labels: {devral.part: https}
    environment: !override
      DEVRAL_DOMAIN: ${DEVRAL_DOMAIN:?name your site in .env, such as shop.example.com or localhost}
      DEVRAL_HTTPS_PORT: ${DEVRAL_HTTPS_PORT:-443}
    # IPv4 only: Docker relays IPv6 through a proxy of its own, which hides the client's address.
    ports: !override
      - ${DEVRAL_PUBLIC_ADDRESS:-0.0.0.0}:${DEVRAL_HTTP_PORT:-80}:8080
      - ${DEVRAL_PUBLIC_ADDRESS:-0.0.0.0}:${DEVRAL_HTTPS_PORT:-443}:8443
    volumes: ["https:/var/lib/devral"]
    depends_on: !override [distributor]

volumes:
  https:
