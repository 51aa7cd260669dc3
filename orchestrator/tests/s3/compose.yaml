# Laid over compose/archive.yaml: an encrypted repository on the S3 server of this folder.
services:
  s3:
    image: devral-test-s3
    pull_policy: never
    environment: {MINIO_ROOT_USER: test-key-4711, MINIO_ROOT_PASSWORD: test-secret-4711, MINIO_BROWSER: "off", MINIO_UPDATE: "off"}
    # A new volume is filled from the image.
    volumes: ["s3-authority:/authority"]

  archive:
    environment:
      DEVRAL_ARCHIVE_S3_URL: https://s3:9000/shop/live
      DEVRAL_ARCHIVE_S3_KEY: test-key-4711
      DEVRAL_ARCHIVE_S3_SECRET: ${DEVRAL_ARCHIVE_S3_SECRET:-test-secret-4711}
      DEVRAL_ARCHIVE_S3_CA_FILE: /authority/ca.crt
      DEVRAL_ARCHIVE_PASSPHRASE: ${DEVRAL_ARCHIVE_PASSPHRASE:-test-passphrase-4711}
    volumes: ["s3-authority:/authority:ro"]
    depends_on: [s3]

volumes:
  s3-authority:
