"""The admin speaks of what people know, and never in the words of its tables."""

import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.db.models import BaseConstraint, Model
from django.urls import reverse
from django.utils.html import strip_tags

from dashboard.server.admin.menu import MENU
from notifications.models import Channel, Delivery, Rule
from scanner.models import Connection, ScrapeHistory
from tests.dashboard.company import add_rows_of_the_instance, add_team
from tests.factories import TaskFactory, UserFactory, open_issue
from truant.catalog.models import Override, Service

admin.autodiscover()
PACKAGES = ("truant", "issues", "notifications", "scanner")
OUR_MODELS = [model for model in apps.get_models() if model.__module__.startswith(PACKAGES)]
MACHINE_WORDS = re.compile(
    r"object \(|Constraint “|relationship|[^aeiou]ys\b|[^e]sss?\b(?<!ess)|Django|-----|"
    r"\b(Timezone|Uid|Uuid|Url|Min severity|Is queue)\b"
)
LABEL = re.compile(r'<(label|th|h1|h2|summary|span class="label")[^>]*>(.*?)</(?:\1|span)', re.S)


def pages_of(model):
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
    yield from (reverse(f"{name}_changelist"), reverse(f"{name}_add"))
    if row := model.objects.order_by("pk").first():
        yield from (reverse(f"{name}_{page}", args=[row.pk]) for page in ("change", "delete"))


def every_page(client):
    paths = ["/admin/", *(path for model in admin.site._registry for path in pages_of(model))]
    answers = {path: client.get(path, follow=True) for path in paths}
    assert {answer.status_code for answer in answers.values()} == {200, 403}
    return {path: answer.text for path, answer in answers.items() if answer.status_code == 200}


def test_every_model_has_a_proper_plural_and_a_name_for_its_rows():
    for model in OUR_MODELS:
        assert not re.search(r"([^aeiou]y|s)s$", str(model._meta.verbose_name_plural)), model
        assert model.__str__ is not Model.__str__, model


def test_each_constraint_that_a_form_can_break_says_what_is_wrong():
    for model, page in admin.site._registry.items():
        if model in OUR_MODELS and getattr(page, "has_audit_log", False):
            for constraint in model._meta.constraints:
                default = BaseConstraint.default_violation_error_message
                assert constraint.violation_error_message != default, constraint.name


def test_the_menu_lists_every_page_once():
    listed = sorted(page.model for group in MENU for page in group.pages)
    assert listed == sorted(model._meta.label for model in admin.site._registry)


def test_no_page_uses_the_words_of_a_table(admin_client):
    add_team("shop"), add_rows_of_the_instance("shop")
    Delivery.objects.update(message={})
    ScrapeHistory.objects.create(connection=Connection.objects.get(), samples=b"")
    for path, page in every_page(admin_client).items():
        assert not MACHINE_WORDS.search(strip_tags(page)), path
        assert not [text for _, text in LABEL.findall(page) if "_" in strip_tags(text)], path


def test_an_instance_with_no_team_shows_no_word_of_teams(admin_client):
    open_issue(TaskFactory())
    Override.objects.create(task="*")
    Rule.objects.create(name="all").channels.add(Channel.objects.create(name="mail", kind="email"))
    for path, page in every_page(admin_client).items():
        # The chat service Microsoft Teams is a kind of channel.
        text = re.sub(r"(Microsoft )?Teams", "", strip_tags(page)) if "/channel/" in path else page
        assert "/team/" in path or not re.search(r"\bteams?\b", strip_tags(text), re.I), path


@pytest.mark.parametrize(
    ("password", "words"), [("correct horse", "A password is set."), (None, "No password set.")]
)
def test_a_users_page_says_only_whether_there_is_a_password(admin_client, password, words):
    user = UserFactory()
    user.set_password(password)
    user.save()
    page = admin_client.get(f"/admin/auth/user/{user.pk}/change/").text
    assert words in page
    assert "algorithm" not in page


def test_a_second_service_of_the_same_name_is_refused_in_plain_words(admin_client):
    Service.objects.create(name="shop", environment="prod")
    page = admin_client.post("/admin/catalog/service/add/", {"name": "shop", "environment": "prod"})
    assert "This service already exists in this environment." in page.text


def test_a_deletion_names_the_row_and_counts_what_goes_with_it(admin_client):
    user = UserFactory(username="ada")
    user.api_tokens.create(digest="1")
    page = admin_client.get(f"/admin/auth/user/{user.pk}/delete/")
    assert page.context["deleted_objects"] == ["User: ada", "1 API token"]


@pytest.mark.parametrize(
    ("stored", "typed", "unfolded"),
    [
        ({}, None, []),
        ({"cooldown": 600}, None, ["When and how often"]),
        ({"recoveries": False}, None, ["Narrow what it covers"]),
        ({}, {"remind_every": "often"}, ["When and how often"]),
        ({}, {"task": "backup"}, ["Narrow what it covers"]),
    ],
)
def test_rare_fields_are_folded_unless_they_hold_a_value_or_an_error(
    admin_client, stored, typed, unfolded
):
    path = f"/admin/notifications/rule/{Rule.objects.create(name='all', **stored).pk}/change/"
    untouched = {"recoveries": "on", "after": "0s", "cooldown": "0s"}
    page = admin_client.post(path, untouched | typed) if typed else admin_client.get(path)
    assert re.findall(r"<details open><summary><h2[^>]*>([^<]+)", page.text) == unfolded
