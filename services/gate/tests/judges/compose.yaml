# Laid over compose.yaml and compose/one-node.yaml by scripts/judges.

services:
  gate:
    environment:
      DEVRAL_CLIENT_LIMIT: 2000
      DEVRAL_SHUFFLE_BACKENDS: "true"

  # PostgreSQL's suite has the server read its data files, write its results and load its library.
  store-1:
    environment:
      DEVRAL_POSTGRES_PARAMETERS: max_prepared_transactions=4
    volumes: ["judged:/judged"]

  judge:
    image: devral-judges
    pull_policy: never
    init: true
    environment: {PGUSER: postgres, PGPASSWORD: "${DEVRAL_APP_PASSWORD}", PGDATABASE: postgres, PGPORT: 5432}
    networks: [store]
    volumes: ["judged:/judged"]

volumes:
  judged:
