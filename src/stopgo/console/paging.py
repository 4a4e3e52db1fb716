"""One page of a long list."""

import math
from urllib.parse import urlencode

from starlette.requests import Request

from stopgo.console.forms import whole_number

PAGE_SIZE = 50


class Pager:
    """The page of a list that a request asks for. A page past the end is the last page, since a queue can shrink."""

    def __init__(self, request: Request, total: int) -> None:
        self.total = total
        self.size = PAGE_SIZE
        self.last = max(math.ceil(total / self.size), 1)
        self.number = min(whole_number(request.query_params.get("page")) or 1, self.last)
        self.offset = (self.number - 1) * self.size
        self._query = dict(request.query_params)

    def link(self, number: int) -> str:
        return "?" + urlencode({**self._query, "page": number})
