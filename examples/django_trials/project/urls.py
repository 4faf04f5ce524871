from django.urls import path
from trials import views

urlpatterns = [path("trials/<name>", views.start), path("trials/<name>/pay", views.pay)]
