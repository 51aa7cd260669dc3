"""Appended to the settings that `django-admin startproject` writes. Nothing else is changed."""

import os

# libpq reads the host, the role and the password from the environment.
DATABASES: dict[str, dict[str, str | bool]] = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ["PGDATABASE"],
        # Django's manual asks for this behind a pool of transactions.
        "DISABLE_SERVER_SIDE_CURSORS": bool(os.environ.get("POOLED")),
    }
}
