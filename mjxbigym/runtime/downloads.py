"""Trying a download several times, and telling a machine with no network from a passing fault."""

import errno
import socket
import time
from collections.abc import Callable
from typing import TypeVar

from mjxbigym.errors import UserError

Result = TypeVar("Result")

PAUSES = (1.0, 3.0)  # s, between attempts


class DownloadError(UserError):
    """Every attempt failed."""

    def __init__(self, message: str, has_no_route: bool = False):
        super().__init__(message)
        self.has_no_route = has_no_route  # no attempt found a way off this machine


def download(attempt: Callable[[], Result], what: str, remedy: str) -> Result:
    faults: list[Exception] = []
    for pause in (0, *PAUSES):
        time.sleep(pause)
        try:
            return attempt()
        except UserError:  # what came is not what is needed, and would not be the next time
            raise
        except Exception as error:  # each HTTP library has its own, and a wrong hash is a ValueError
            faults.append(error)
    cause = " ".join(repr(_causes(faults[-1])[-1]).split())
    raise DownloadError(
        f"Could not download {what} in {len(faults)} attempts: {cause:.150}. {remedy}",
        has_no_route=all(map(_found_no_route, faults)),
    ) from faults[-1]


def _causes(error: BaseException) -> list[BaseException]:
    """The error, and each that led to it."""
    cause = error.__cause__ or error.__context__
    return [error, *([] if cause is None else _causes(cause))]


def _found_no_route(error: BaseException) -> bool:
    root = _causes(error)[-1]
    return isinstance(root, socket.gaierror) or (isinstance(root, OSError) and root.errno == errno.ENETUNREACH)
