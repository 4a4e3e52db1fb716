"""What an authorization server says about itself."""

from msgspec import Struct, field

from stopgo.core.errors import StopgoError
from stopgo.identity.errors import Refused


class Metadata(Struct, frozen=True):
    """What stopgo reads of RFC 8414's document, or OpenID Connect's."""

    issuer: str
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    registration_endpoint: str = ""
    revocation_endpoint: str = ""
    userinfo_endpoint: str = ""
    jwks_uri: str = ""
    scopes_supported: list[str] = []
    code_challenge_methods_supported: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = field(default_factory=lambda: ["client_secret_basic"])
    authorization_response_iss_parameter_supported: bool = False

    def check_response(self, query: dict[str, str]) -> str:
        """The code in an authorization response, which RFC 9207's `iss` must show to be from this server."""
        assumed = None if self.authorization_response_iss_parameter_supported else self.issuer
        if query.get("iss", assumed) != self.issuer:
            raise StopgoError(f"The answer did not come from {self.issuer}, so it was not used.")
        if "error" in query or not query.get("code"):
            raise Refused(query.get("error", "no code was given"), query.get("error_description"))
        return query["code"]
