"""A secret is found in markup, in a sentence and in a table, and talk about one is not."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.parsers.detectors import KINDS, detect, spans
from stopgo.parsers.detectors.values import Scan
from stopgo.parsers.markup import Rendered

SECRET = "Hunter2" * 2
# fmt: off
FRAMES = [
    "**Password:** §", "The password is §", "**Password**: `§`", "<b>Password:</b> §",
    "<td>Password</td><td>§</td>", "| Password | § |", "<password>§</password>", "Password:\n§",
    "Password - §", "'password' => '§'", "--password §", "My password for the VPN is §.", "API key: §",
    "pwd=§", "Passwort: §", "Password:&nbsp;§", "I set the password to §",
    "| user | password |\n|---|---|\n| bob | § |", "user,password\nbob,§",
    "<input name=\"password\" value=\"§\">", "_Password:_ §", "§ is the password", "Password (prod): §",
    "Password: “§”", "__Password__: §", "- **DB password** — §", "<strong>API key</strong>: <code>§</code>",
    "Your temporary password is: §", "The admin password is now \"§\".", "*Password*: *§*", "### Password\n§",
    "Password:\n```\n§\n```", "<dt>Password</dt><dd>§</dd>", "the wifi password's §",
    "Login with admin and password §", "**Client secret:** §", "The access token is §", "Mot de passe : §",
    "La contraseña es §", "Use § as your password", "password:\n  §", "Password → §", "[b]Password:[/b] §",
    "> **Passphrase**\n> §", "<tr><th>User</th><th>Password</th></tr><tr><td>bob</td><td>§</td></tr>",
    "Password: ||§||", "Pass&#119;ord: §", "The password, by the way, is §", "new password would be §",
    "PASSWORD = **§**", "Password: [§](https://x.example)", "\\textbf{Password:} §",
    "The password for the staging database is §", "Password (§)",
    "| password | varchar255 |\n| password | § |", "| user | password | type |\n| bob | § | varchar255 |",
    "| password | varchar255§ |",
]
TALK = [
    "The password is incorrect.", "**Password:** ********", "The password is base64-encoded",
    "Password: see the vault", "Your password was changed on 2026-03-04T10:00", "| Password | required |",
    "Reset your password at https://example.com/reset2026", "**Password:** <your-password1>",
    "The password is 12-characters long", "next_page_token: abc123def456", "Password reset for user12345",
    "The secret is stored in vault01", "Password:\n\nSection 12", "Send the password to bob1984@example.com",
    "password = get_password2()", "Password policy: ISO27001", "The password is stored in 1Password",
    "The password must be 12characters or more", "**Password:** (unchanged)", "Password: N/A",
    "The password is managed by Auth0Service", "Forgot your password? Call 18005550100",
    "The secret is patience", "API key: see KEY_2026.md", "| Setting | Value |\n| Password length | 12 |",
    "Your password expires in 30days", "The access token is valid for 3600 seconds",
    "password reset ticket INC0012345", "Update the password for jsmith2024",
    "<label>Password</label><input id=\"field12345\">", "The password is SHA256-hashed",
    "Rotate the API key on server01prod", "**Secret:** ${SECRET_2}", "We moved passwords to Bitwarden2026",
    "The password is in 1Password.", "Secret Santa2026 starts today",
    "| password | varchar255 |", "| api_key | NVARCHAR128 | not null |", "password_hash\tvarbinary64",
    "<td>password</td><td>varchar2(255)</td>", "password varchar255 NOT NULL", "The password is varchar_255.",
    "| password | varchar(255) |\n| address_line1 | varchar(80) |", "password,char60\nphone_number2,char20",
]
# fmt: on


@pytest.mark.parametrize("frame", FRAMES)
def test_a_named_secret_is_found_and_blanked(frame):
    text = frame.replace("§", SECRET)
    assert detect(text) == {"secret"}
    assert "Hunter2" not in Scan({}, math.inf, KINDS).over(text)


@pytest.mark.parametrize("text", TALK)
def test_talk_about_a_secret_is_not_one(text):
    assert detect(text) == set()


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("secret", "ghp\\_" + "a1" * 18),
        ("secret", "AKIA\u200b" + "Q7" * 8),
        ("card", "4111&nbsp;1111&nbsp;1111&nbsp;111&#49;"),
        ("national_id", "123-**45**-6789"),
        ("iban", "DE89 <b>3704</b> 0044 0532 0130 00"),
    ],
)
def test_markup_within_a_value_is_a_part_of_its_span(kind, text):
    assert spans(f"*See* {text}.") == [(6, 6 + len(text), kind)]


@pytest.mark.parametrize("value", [{"name": "DB_PASSWORD", "value": SECRET}, {"password": {"value": SECRET}}])
def test_a_value_takes_the_name_beside_or_above_it(value):
    assert SECRET not in str(Scan({}, math.inf, KINDS).over(value))
    assert Scan({}, math.inf, KINDS).over(harmless := {"name": "order", "value": SECRET}) is harmless


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(["7", " ", "**", "_", "\\", "<b>", "</td><td>", "<br>", "&amp;", "&", "`"])))
def test_each_rendered_character_leads_back_to_its_source(pieces):
    source = "".join(pieces)
    rendered = Rendered(source)
    places = [rendered.source_span(at, at + 1) for at, char in enumerate(rendered.text) if char == "7"]
    assert places == [(at, at + 1) for at, char in enumerate(source) if char == "7"]
