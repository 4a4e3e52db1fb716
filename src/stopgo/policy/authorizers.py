"""The settings of an outside policy server, which is asked about calls beside the rules."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from stopgo.core.values import Action, Read
from stopgo.core.variables import REFERENCE
from stopgo.policy.identity import Text, is_safe_url
from stopgo.policy.tools import matches

KIND = "authorizer"
"""The kind of the read that holds an answer."""
URL_FORM = "`url` must start with https://, and hold no password. Only loopback may use http://"


class Authorizer(Struct, frozen=True):
    """`[authorizers.NAME]`: an OPA or AuthZEN server that can deny a call, and can never permit one."""

    protocol: Literal["opa", "authzen"]
    url: str
    tools: Annotated[list[Text], Meta(min_length=1)] = field(default_factory=lambda: ["*"])
    token: str | None = None
    timeout: Annotated[float, Meta(gt=0, le=60)] = 2.0
    observe: bool = False
    ca_file: Text | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        if not REFERENCE.search(self.url) and not is_safe_url(self.url):
            raise ValueError(URL_FORM)
        # Laptops are sent the policy, and an agent may be able to read it.
        if self.token is not None and not REFERENCE.fullmatch(self.token):
            raise ValueError('`token` names an environment variable, such as "${OPA_TOKEN}"')


def covering(authorizers: Mapping[str, Authorizer], actions: Sequence[Action]) -> dict[str, Authorizer]:
    """Those that are asked about a call. Any of its actions counts, so a wrapper tool is no way round."""
    return {
        name: each
        for name, each in authorizers.items()
        if any(matches(pattern, action.name) for pattern in each.tools for action in actions)
    }


def answers_in(actions: Sequence[Action]) -> tuple[Read, ...]:
    return tuple(read for own in actions[:1] for read in own.reads if read.kind == KIND)


def allows(answer: Read) -> bool:
    return answer.error is None and answer.value["allow"] is True
