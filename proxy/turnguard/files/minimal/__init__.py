"""Makes the smallest conversation that reproduces a finding, with none of the user's text.

Every string is replaced first. Then parts are removed for as long as `check` finds the same.
"""

from turnguard.base.errors import UserError


class NoMinimalExportError(UserError):
    pass
