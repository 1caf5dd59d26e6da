"""What a caller is told when a request fails."""

import logging

from fyke_core.errors import BadInput, FykeError
from fyke_serving.service.access import Forbidden, Unauthenticated

logger = logging.getLogger("fyke.serve")


class Refused(FykeError):
    """A fault in the HTTP request itself."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refused):
        return error.status, str(error)
    for kind, status in ((BadInput, 400), (Unauthenticated, 401), (Forbidden, 403), (FykeError, 503)):
        if isinstance(error, kind):
            return status, str(error)
    logger.error("a request failed", exc_info=error)
    return 500, "internal error; the server's log has the cause"
