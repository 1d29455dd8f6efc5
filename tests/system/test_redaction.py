import base64
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gitops_agent.system.redaction import conceal, redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot reach https://me:pw@host/repo.git", "cannot reach https://***@host/repo.git"),
        ("https://token@host/x", "https://***@host/x"),
        ("HTTPS://me:p@ss@host/x", "HTTPS://***@host/x"),
        ("oci://me:pw@host/x and http://a:b@c", "oci://***@host/x and http://***@c"),
        ("ssh://git:pw@host/x", "ssh://***@host/x"),
        ('GET "https://host/x?signature=abc": 403', 'GET "https://host/x?***": 403'),
        ("red \x1b[31m\r\nnext", "red \ufffd[31m\nnext"),
    ],
)
def test_credentials_and_control_characters_are_masked(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize("text", ["ssh://git@host:22/x", "git@host:x.git", "oci://host/x@sha256:00", "main@sha1:00"])
def test_ordinary_addresses_are_left_alone(text):
    assert redact(text) == text


def test_a_concealed_value_is_masked_in_its_encodings():
    secret = "c0ncealed/välue+"
    conceal(secret)
    assert redact(f"{secret} {quote(secret, safe='')} {base64.b64encode(secret.encode()).decode()}") == "*** *** ***"


def test_a_value_that_contains_another_is_masked_whole():
    conceal("inner-k3y", "inner-k3y-and-m0re")
    assert redact("inner-k3y-and-m0re") == "***"


def test_short_values_do_not_garble_messages():
    conceal("true", "80", "")
    assert redact("true on port 80") == "true on port 80"


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_comes_out_safe_to_print(text):
    assert not set(redact(text).encode()) & {0x00, 0x07, 0x08, 0x0D, 0x1B}
