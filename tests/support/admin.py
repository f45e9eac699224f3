"""Filling in the admin's forms as a browser would."""

from html.parser import HTMLParser

from django.contrib.auth.models import Permission


class _Inputs(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._open = {}, None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name, kind = attrs.get("name"), attrs.get("type")
        if tag in ("select", "textarea"):
            self._open = (tag, name)
        elif tag == "datalist":
            self._open = None
        elif tag == "option" and self._open:
            if "selected" in attrs or self._open[1] not in self.values:
                self.values[self._open[1]] = attrs["value"]
        elif tag == "input" and name and kind == "checkbox" and "checked" in attrs:
            earlier = self.values.get(name, [])
            self.values[name] = [*earlier, attrs["value"]] if "value" in attrs else "on"
        elif tag == "input" and name and kind not in ("checkbox", "submit"):
            self.values[name] = attrs.get("value") or ""

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = data.strip()
            self._open = None


def form_in(response):
    """What the page's form would send if nothing were touched."""
    inputs = _Inputs()
    inputs.feed(response.text)
    return inputs.values


def form_at(client, url):
    return form_in(client.get(url))


def page_of(row):
    return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/"


def submit(client, url, /, **typed):
    return client.post(url, form_at(client, url) | typed)


def errors_of(response):
    return dict(response.context["adminform"].form.errors)


def act(client, url, action, rows, **extra):
    """Run a list's action on these rows, and return the messages that follow."""
    data = {"action": action, "_selected_action": [row.pk for row in rows], **extra}
    return " ".join(map(str, client.post(url, data, follow=True).context["messages"]))


def sign_in_with(client, user_model, *permissions):
    user = user_model.objects.create_user("limited", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client.force_login(user)
