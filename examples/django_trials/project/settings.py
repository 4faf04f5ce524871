import os

import dj_database_url

DATABASE_URL = os.environ.get("DATABASE_URL", "sqlite:///trials.db")
DATABASES = {"default": dj_database_url.parse(DATABASE_URL)}

# The jobs live in Django's database, so that they can commit with its transactions.
if DATABASE_URL.startswith("sqlite"):
    ASCHED_STORE = DATABASES["default"]["NAME"]
    DATABASES["default"]["OPTIONS"] = {"transaction_mode": "IMMEDIATE"}  # Wait for other writers, rather than fail.
else:
    ASCHED_STORE = DATABASE_URL

ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["trials"]
ROOT_URLCONF = "project.urls"
SECRET_KEY = os.environ.get("SECRET_KEY", "only-for-this-example")
