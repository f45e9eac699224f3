"""Keeps what a team's admin types in a form within what they may write."""

from typing import Any

from django.core.exceptions import ValidationError
from django.forms.models import construct_instance

from dashboard.forms.fields import SecretField
from truant.accounts.delegation import vet
from truant.accounts.models import Role


class Vetted:
    """For a ModelForm with an `access`. Vets its row once that is filled in, before validation."""

    def _post_clean(self: Any) -> None:
        # Validating a row that may be another team's could tell of that team's other rows.
        if self.errors and not self.access.may(Role.ADMIN):
            return
        secrets = (name for name, field in self.fields.items() if isinstance(field, SecretField))
        entered = {*self.changed_data, *(n for n in secrets if self[n].typed)}
        try:
            vet(self.access, construct_instance(self, self.instance, self._meta.fields), entered)
        except ValidationError as error:
            self.add_error(None, error)
        else:
            super()._post_clean()  # type: ignore[misc]
