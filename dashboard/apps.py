from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps


class DashboardConfig(AppConfig):
    name = "dashboard"
    # `truant.accounts` has the label "dashboard", under which its tables are stored.
    label = "pages"
    default = True


class AdminConfig(admin_apps.SimpleAdminConfig):
    default_site = "dashboard.server.admin.site.TruantAdminSite"
