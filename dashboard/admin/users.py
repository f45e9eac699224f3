"""The admin's pages for users, and for the groups that hold their roles."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.widgets import AdminTextInputWidget
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import (
    ReadOnlyPasswordHashField,
    ReadOnlyPasswordHashWidget,
    UserChangeForm,
)
from django.contrib.auth.models import Group, Permission, User
from django.contrib.contenttypes.models import ContentType
from django.db.models import Q, QuerySet
from django.forms import CharField, CheckboxSelectMultiple
from django.http import HttpRequest
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.admin.frame.audited import AuditedAdmin
from dashboard.admin.frame.base import refusing
from dashboard.server.gate import access_of, actor_of
from truant.accounts.members import check_rename, confirm_member, teams_in_words
from truant.accounts.roles import is_role, roles_in_words, save_group
from truant.accounts.totp import disable_totp
from truant.accounts.users import (
    LastAdmin,
    add_user,
    delete_users,
    is_last_admin,
    recording_user,
    save_user,
)
from truant.addresses import bare_address
from truant.catalog.models import Team

admin.site.unregister([User, Group])

_ROLES_IN_BRIEF = "A viewer reads. A responder also triages. An admin may change everything."


class _PasswordWidget(ReadOnlyPasswordHashWidget):
    """Says that there is a password, where Django lists the algorithm, the salt and the hash."""

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        context = super().get_context(name, value, attrs)
        if any("value" in line for line in context["summary"]):
            context["summary"] = [{"label": "A password is set."}]
        return context


class _UserForm(UserChangeForm):
    password = ReadOnlyPasswordHashField(
        widget=_PasswordWidget, help_text="Nobody can read it, not even an admin."
    )
    # Plain text, because a browser refuses a name before the address in an email field.
    email = CharField(label="Email address", required=False, widget=AdminTextInputWidget)

    def clean_email(self) -> str:
        return bare_address(self.cleaned_data["email"])

    def clean_username(self) -> str:
        check_rename(self.instance, name := self.cleaned_data["username"])
        return name


@admin.register(User)
class UserAdmin(AuditedAdmin, auth_admin.UserAdmin):
    form = _UserForm
    list_display = ["username", "email", "roles", "teams", "is_active", "last_login"]
    list_filter = ["groups", "is_active"]
    show_facets = admin.ShowFacets.NEVER
    filter_horizontal = []
    readonly_fields = ["last_login", "teams"]
    actions = ["confirm", "reset_totp"]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "groups"]})]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups", "memberships__team")

    def get_list_display(self, request: HttpRequest) -> Any:
        return _without_unused_teams(request, self.list_display)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        access = _without_unused_teams(request, ["is_active", "groups", "teams", "is_superuser"])
        own = ["username", "password", "email", "last_login"]
        fieldsets = [(None, {"fields": own}), ("Access", {"fields": access})]
        return fieldsets if obj else self.add_fieldsets

    def get_actions(self, request: HttpRequest) -> Any:
        actions = super().get_actions(request)
        if not access_of(request).has_teams:
            actions.pop("confirm", None)
        return actions

    def formfield_for_manytomany(self, db_field: Any, request: Any = None, **kwargs: Any) -> Any:
        help_text = f"{_ROLES_IN_BRIEF} A role covers every service. With none, the user sees "
        help_text += "only their teams' services." if access_of(request).has_teams else "nothing."
        kwargs |= {"widget": CheckboxSelectMultiple, "label": "Roles", "help_text": help_text}
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        by = actor_of(request)
        operation = save_user if change else add_user
        operation(obj, form.cleaned_data["groups"], timezone.now(), by)

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        delete_users(list(queryset), timezone.now(), actor_of(request))

    def user_change_password(self, request: HttpRequest, id: str, *args: Any, **kw: Any) -> Any:
        user = self.get_object(request, id)
        if request.POST.get("usable_password") == "false" and is_last_admin(user):
            self.message_user(request, "The last admin must keep a password.", messages.ERROR)
            return redirect(request.get_full_path())
        if user is None or request.method != "POST":
            return super().user_change_password(request, id, *args, **kw)
        with recording_user(user, timezone.now(), actor_of(request)):
            return super().user_change_password(request, id, *args, **kw)

    changeform_view = refusing(LastAdmin, auth_admin.UserAdmin.changeform_view)
    changelist_view = refusing(LastAdmin, auth_admin.UserAdmin.changelist_view)
    delete_view = refusing(LastAdmin, auth_admin.UserAdmin.delete_view)

    def roles(self, user: User) -> str:
        return ", ".join(roles_in_words(user)) or "none"

    def teams(self, user: User) -> str:
        return teams_in_words(user) or "none"

    @admin.action(description="Confirm as the people whom teams list", permissions=["change"])
    def confirm(self, request: HttpRequest, users: QuerySet[User]) -> None:
        joined = [
            row for user in users for row in confirm_member(user, timezone.now(), actor_of(request))
        ]
        names = "; ".join(map(str, joined))
        self.message_user(request, f"Added {names}." if joined else "No team was waiting for them.")

    @admin.action(description="Turn off two-factor sign-in", permissions=["change"])
    def reset_totp(self, request: HttpRequest, users: QuerySet[User]) -> None:
        names = ", ".join(
            user.username for user in users if disable_totp(user, timezone.now(), actor_of(request))
        )
        self.message_user(request, f"Turned it off for {names}." if names else "None had it on.")


def _without_unused_teams(request: HttpRequest, names: Any) -> list[str]:
    return [name for name in names if name != "teams" or access_of(request).has_teams]


@admin.register(Group)
class GroupAdmin(AuditedAdmin, auth_admin.GroupAdmin):
    intro = "The roles can be read, but not renamed, edited or deleted."
    filter_horizontal = []

    def get_form(self, request: HttpRequest, obj: Any = None, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, *args, **kwargs)
        if field := form.base_fields.get("permissions"):
            field.queryset = self._permissions_in_use(request, obj)
            field.label_from_instance = lambda permission: permission.name
        return form

    def _permissions_in_use(self, request: HttpRequest, group: Group | None) -> Any:
        """Django has four for each table, but only those of the admin's pages allow anything."""
        models = {*self.admin_site._registry} - (set() if access_of(request).has_teams else {Team})
        useful = Q(content_type__in=ContentType.objects.get_for_models(*models).values())
        held = Q(pk__in=group.permissions.all() if group else ())
        return Permission.objects.filter(useful | held).order_by("content_type__model", "pk")

    def formfield_for_manytomany(self, db_field: Any, request: Any = None, **kwargs: Any) -> Any:
        return super().formfield_for_manytomany(db_field, request, widget=CheckboxSelectMultiple)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["name", "rights"] if is_role(obj) else super().get_fields(request, obj)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        save_group(obj, form.cleaned_data["permissions"], timezone.now(), actor_of(request))

    def rights(self, role: Group) -> str:
        return f"This role is built in, and cannot be changed. {_ROLES_IN_BRIEF}"

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not is_role(obj) and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not is_role(obj) and super().has_delete_permission(request, obj)
