from django.db import models


class Account(models.Model):
    name = models.TextField(unique=True)
    plan = models.TextField(default="trial")
    welcomed = models.BooleanField(default=False)
