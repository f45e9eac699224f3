"""What the admin's templates ask: where a page is in the menu, and which fields to unfold."""

from typing import Any

from django import template
from django.core.exceptions import FieldDoesNotExist
from django.forms import ModelForm

from dashboard.server.admin.menu import MENU, menu_of, place_of

register = template.Library()


@register.simple_tag(takes_context=True)
def admin_place(context: template.Context) -> dict[str, Any]:
    """The user's menu, and the group and page in it that the request is for."""
    menu = menu_of(context.get("available_apps") or ())
    model_admin = getattr(context["request"].resolver_match.func, "model_admin", None)
    opts = model_admin.opts if model_admin else context.get("opts")
    model = opts.label if opts else ""
    group, page = place_of(model, menu)
    # A page that the menu leaves out until it is in use still has a title and a purpose.
    return {"menu": menu, "group": group, "page": page or place_of(model, MENU)[1]}


@register.filter
def needs_attention(fieldset: Any) -> bool:
    """Whether any of its fields has an error, was just typed in, or differs from its default."""
    form = fieldset.form
    typed = {*form.errors, *form.changed_data} if form.is_bound else set()
    return any(name in typed or _is_set(form, str(name)) for name in fieldset.fields)


def _is_set(form: ModelForm, name: str) -> bool:
    try:
        default = form.instance._meta.get_field(name).get_default()
        value = form.initial.get(name, getattr(form.instance, name))
    except FieldDoesNotExist:
        default, value = None, form.initial.get(name)
    return (value or None) != (default or None)
