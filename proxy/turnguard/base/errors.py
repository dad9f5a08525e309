"""The error that is shown to users, and a helper for errors that are handled."""

import traceback


class UserError(Exception):
    """Bad usage, settings or input. The command prints it as one line and exits with 2."""


def release_frames(error: BaseException | None) -> None:
    """Frees what a handled error's traceback holds, such as the body of a request.

    Errors often end up in reference cycles. The collector counts objects and not bytes, so during
    an outage it would let gigabytes of them pile up.
    """
    while error:
        traceback.clear_frames(error.__traceback__)
        error.__traceback__, error = None, error.__cause__ or error.__context__
