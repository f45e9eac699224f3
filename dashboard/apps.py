from django.apps import AppConfig
from django.db.models.signals import m2m_changed, post_migrate


class DashboardConfig(AppConfig):
    name = "dashboard"
    verbose_name = "API access"

    def ready(self) -> None:
        from django.contrib.auth.models import User

        from dashboard.access import roles

        post_migrate.connect(roles.create_roles, sender=self)
        m2m_changed.connect(roles.follow_membership, sender=User.groups.through)
