SECRET_KEY = "for this test only"
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "places.views"
INSTALLED_APPS = ["django.contrib.gis", "places"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    alias: {"ENGINE": "django.contrib.gis.db.backends.postgis", "NAME": name}
    for alias, name in [("default", "postgres"), ("reports", "reports")]
}
