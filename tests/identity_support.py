"""npm's oidc-provider on loopback under a private certificate authority, and a browser that signs in to it."""

import ipaddress
import json
import re
import shutil
import ssl
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from joserfc import jwt
from joserfc.jwk import RSAKey

from support import ROOT

PROGRAM = ROOT / "tests/identity/provider.mjs"


def write_certificates(folder):
    """`ca.pem`, and `cert.pem` with `key.pem` for 127.0.0.1."""
    authority, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    for name, own, extension in (("ca", authority, usage), ("cert", key, address)):
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=ca"))
            .public_key(own.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(datetime.now(UTC) - timedelta(days=1))
            .not_valid_after(datetime.now(UTC) + timedelta(days=1))
            .add_extension(x509.BasicConstraints(name == "ca", None), True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(own.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), False)
            .add_extension(extension, False)
            .sign(authority, hashes.SHA256())
        )
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "key.pem").write_bytes(key.private_bytes(*plain))


class Provider:
    """The provider's process. It reads its settings again for each request."""

    def __init__(self, folder, redirect_uris=()):
        self.folder, self.ca, self.port = folder, folder / "ca.pem", "0"
        write_certificates(folder)
        self.settings = {"accounts": {}, "token_claims": {}, "seconds": 600, "redirect_uris": list(redirect_uris)}
        self.set()
        self.new_key()
        (folder / "grants").touch()

    def new_key(self):
        self.key = RSAKey.generate_key(2048, auto_kid=True)
        (self.folder / "jwks.json").write_text(json.dumps({"keys": [self.key.as_dict(private=True)]}))

    def start(self):
        with open(self.folder / "log", "a") as log:
            command = ["node", PROGRAM, self.folder, self.port]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        self.issuer = next((line.strip() for line in self.process.stdout if line.startswith("https:")), None)
        assert self.issuer, (self.folder / "log").read_text()
        self.port = self.issuer.rpartition(":")[2]

    def stop(self):
        self.process.terminate()
        self.process.communicate()

    def set(self, **settings):
        self.settings |= settings
        (self.folder / "draft").write_text(json.dumps(self.settings))
        (self.folder / "draft").rename(self.folder / "settings.json")

    def account(self, account, *groups, **claims):
        claims = {"email": f"{account}@example.test", "email_verified": True, "groups": groups, **claims}
        self.set(accounts=self.settings["accounts"] | {account: claims})

    def grants(self):
        """The type of each grant for which it has issued a token."""
        return (self.folder / "grants").read_text().split()

    def client(self):
        return httpx2.Client(verify=ssl.create_default_context(cafile=self.ca), trust_env=False, timeout=30)

    def authorize(self, url, account):
        """Signs in and consents, or with no account cancels. Gives the URL to which the browser is sent back."""
        with self.client() as browser:
            response = browser.get(url)
            while True:
                if response.is_redirect:
                    url = urljoin(url, response.headers["Location"])
                    if not url.startswith(self.issuer):
                        return url
                    response = browser.get(url)
                elif account is None:
                    response = browser.get(f"{url}/abort")
                else:
                    prompt = re.search(r'name="prompt" value="(\w+)"', response.text)
                    assert prompt, response.text
                    response = browser.post(url, data={"prompt": prompt[1], "login": account, "password": "x"})

    def token_for(self, client_id, audience, **claims):
        """A JWT from the client credentials grant."""
        self.set(token_claims={client_id: claims})
        with self.client() as client:
            form = {"grant_type": "client_credentials", "resource": audience, "scope": "orders"}
            answer = client.post(f"{self.issuer}/token", data=form, auth=(client_id, f"secret+of+{client_id}"))
        return answer.json()["access_token"]

    def signed(self, key=None, **claims):
        """A JWT that the provider would never issue, under its key or another. A claim of None is left out."""
        claims = {"iss": self.issuer, "sub": "support-bot", "exp": int(time.time()) + 600, **claims}
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode({"alg": "RS256", "kid": self.key.kid}, claims, key or self.key)


@contextmanager
def providing(folder, redirect_uris=()):
    if not shutil.which("node") or not PROGRAM.with_name("node_modules").exists():
        pytest.skip("needs Node, and `npm install` in tests/identity")
    provider = Provider(folder, redirect_uris)
    provider.start()
    try:
        yield provider
    finally:
        provider.stop()
