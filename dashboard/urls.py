from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

admin.autodiscover()

urlpatterns = [
    path("", include("dashboard.pages.urls")),
    path("", include("dashboard.run_pages.urls")),
    path("", include("dashboard.machine_urls")),
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
]
