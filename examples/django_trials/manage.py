"""Free trials that end after 14 days. In this folder, with Django and dj-database-url installed:

python manage.py migrate
python manage.py runserver    # then: curl -X POST localhost:8000/trials/ada
asched run worker:scheduler
pytest                        # with pytest-django
"""

import os

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
    execute_from_command_line()
