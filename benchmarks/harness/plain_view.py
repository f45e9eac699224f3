"""The floor for ingest: a Django view, with no middleware, that inserts one row through the ORM."""

import json

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import HttpRequest, HttpResponse
from django.urls import path

from dashboard.server.settings import DATABASES, SECRET_KEY

_database = DATABASES["default"] | {"ENGINE": "django.db.backends.sqlite3"}
settings.configure(
    DATABASES={"default": _database},
    SECRET_KEY=SECRET_KEY,
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
)
application = get_wsgi_application()


class Report(models.Model):
    run_id = models.CharField(max_length=200)

    class Meta:
        app_label = "plain"

    def __str__(self) -> str:
        return self.run_id


def insert(request: HttpRequest) -> HttpResponse:
    Report.objects.create(run_id=json.loads(request.body)["run_id"])
    return HttpResponse("ok")


urlpatterns = [path("insert", insert)]

with connection.schema_editor() as editor:
    editor.create_model(Report)
connection.close()
