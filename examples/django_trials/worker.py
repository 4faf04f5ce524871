"""Sets Django up for `asched run worker:scheduler`."""

import os

import django
from django.utils.module_loading import import_string

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
django.setup()
scheduler = import_string("trials.jobs.scheduler")  # Models can be imported only now.
