"""For Django's own test runner. The host and the role come from libpq's variables."""

from django.test.runner import DiscoverRunner
from recorder import Recorder


class Runner(DiscoverRunner):
    def get_resultclass(self) -> type[Recorder]:
        return Recorder


DATABASES = {
    name: {"ENGINE": "django.db.backends.postgresql", "NAME": f"django_{name}"}
    for name in ("default", "other")
}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
SECRET_KEY = "for tests only"
TEST_RUNNER = "django_settings.Runner"
USE_TZ = False
