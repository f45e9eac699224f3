"""The part of every admin page that refuses a form whose row was changed or deleted meanwhile."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from dashboard.admin.frame.gated import GatedAdmin
from dashboard.forms.stale import RefusesStale, deletion_in_words, lock_row


class StaleRefusingAdmin(GatedAdmin):
    def _changeform_view(self, request: HttpRequest, object_id: str | None, *rest: Any) -> Any:
        """Django calls this inside the form's transaction."""
        if request.method == "POST" and object_id:
            lock_row(self.model, object_id)
        return super()._changeform_view(request, object_id, *rest)  # type: ignore[misc]

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, *args, **kwargs)
        bases = (form,) if issubclass(form, RefusesStale) else (RefusesStale, form)
        return type(form.__name__, bases, {"deletion": vars(request).get("deletion", "")})

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        """What was typed for a deleted row is shown in the form that adds one."""
        deletion = deletion_in_words(request.POST, self.model)
        if not deletion or self.get_object(request, object_id):
            return super().change_view(request, object_id, form_url, extra_context)
        page = f"admin:{self.opts.app_label}_{self.opts.model_name}"
        if not self.has_add_permission(request):
            self.message_user(request, deletion, messages.ERROR)
            return redirect(f"{page}_changelist")
        vars(request)["deletion"] = f"{deletion} Save what you typed to add it again."
        return self.add_view(request, reverse(f"{page}_add"), extra_context)
