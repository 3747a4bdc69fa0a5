import base64
import hashlib
import hmac
import json

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from hypothesis import given
from hypothesis import strategies as st

from maskgate.crypto import Cipher, Ciphertext, DataKey, Scheme, derive, hmac_each, labelled
from maskgate.errors import DecryptionError

KEY = DataKey(bytes(range(16)), bytes(range(32, 64)))
PLACE = labelled("column", "customers", "iban")


def hkdf(secret, info, length):
    """RFC 5869, from the standard library."""
    extracted, block, output = hmac.digest(b"maskgate/1", secret, "sha256"), b"", b""
    for counter in range(1, -(-length // 32) + 1):
        block = hmac.digest(extracted, block + info + bytes([counter]), "sha256")
        output += block
    return output[:length]


def vectors(sample_data, name):
    return json.loads((sample_data / "vectors" / name).read_text())["vectors"]


def test_hmac_matches_rfc_4231(sample_data):
    cases = vectors(sample_data, "hmac_sha256_rfc4231.json")
    assert len(cases) == 6
    for case in cases:
        key, message, expected = (bytes.fromhex(case[part]) for part in ("key", "message", "mac"))
        assert hmac_each(key, [message, message]) == [expected, expected]


@given(st.binary(min_size=1, max_size=200), st.lists(st.binary(max_size=200)))
def test_hmac_matches_the_standard_library(key, messages):
    assert hmac_each(key, messages) == [hmac.digest(key, message, "sha256") for message in messages]


def test_a_shared_ciphertext_is_the_aes_siv_of_rfc_5297(sample_data):
    for case in vectors(sample_data, "aes_siv_rfc5297.json"):
        associated = [bytes.fromhex(part) for part in case["associated_data"]]
        sealed = AESSIV(bytes.fromhex(case["key"])).encrypt(bytes.fromhex(case["plaintext"]), associated)
        assert sealed.hex() == case["siv"] + case["ciphertext"]
    header = b"\x01\x03" + KEY.id
    siv = AESSIV(hkdf(KEY.material, b"\0\0\0\x07aes-siv\0\0\0\0", 64))
    expected = header + siv.encrypt(b"GB82\x80" + bytes(27), [header + PLACE])
    assert Cipher(KEY, Scheme.SHARED, PLACE).encrypt([b"GB82"]) == [base64.b64encode(expected)]


def test_a_derived_key_is_hkdf_over_the_purpose_and_domain():
    assert derive(b"secret", "vault", "id") == hkdf(b"secret", b"\0\0\0\x05vault\0\0\0\x02id", 32)
    assert derive(b"secret", "a", "bc") != derive(b"secret", "ab", "c")


def test_a_file_ciphertext_is_laid_out_as_documented():
    raw = base64.b64decode(Cipher(KEY, Scheme.FILE, PLACE).encrypt([b"GB82"])[0])
    header, nonce, sealed = raw[:18], raw[18:30], raw[30:]
    place = b"\0\0\0\x06column\0\0\0\x09customers\0\0\0\x04iban"
    assert header == b"\x01\x01" + KEY.id
    assert AESGCM(KEY.material).decrypt(nonce, sealed, header + place) == b"GB82\x80" + bytes(27)


@pytest.mark.parametrize(
    ("scheme", "text"),
    [
        (
            Scheme.FILE,
            "AQEAAQIDBAUGBwgJCgsMDQ4P4DoArEqJMyoUfmA3ROIsf3fxw+sDSKN7uttD6R+CbgIewt3ZaPhtn0csokz/J0bxLvq+98M8blcTPV3C",
        ),
        (
            Scheme.SUBJECT,
            "AQIAAQIDBAUGBwgJCgsMDQ4P6kB2RBr/ArilclW9i4IH/b52xQ0cq7nnBBLjq703dSA1vFaOstk+nq0pnHpF1IqV3jwpXULoYTCDwO/7",
        ),
        (
            Scheme.SHARED,
            "AQMAAQIDBAUGBwgJCgsMDQ4PpQJJFxX+B0P8lIrRPo7Lni92ZqOfTq/XSI36AlaEHh01rABZ9ycpc2V07phK9qrf",
        ),
    ],
)
def test_ciphertexts_of_format_1_still_open(scheme, text):
    assert Cipher(KEY, scheme, PLACE).decrypt(Ciphertext.parse(text, scheme)) == b"GB82 WEST 1234"


@pytest.mark.parametrize("scheme", Scheme)
@given(plaintext=st.binary(max_size=100))
def test_any_bytes_round_trip(scheme, plaintext):
    cipher = Cipher(KEY, scheme, PLACE)
    assert cipher.decrypt(Ciphertext.parse(cipher.encrypt([plaintext])[0].decode(), scheme)) == plaintext


def test_padding_hides_lengths_within_a_block_and_nonces_differ():
    texts = Cipher(KEY, Scheme.FILE, PLACE).encrypt([b"x" * length for length in (*range(32), 0)])
    assert len(set(map(len, texts))) == 1
    assert len({base64.b64decode(text)[18:30] for text in texts}) == len(texts)


@pytest.mark.parametrize("scheme", [Scheme.FILE, Scheme.SHARED])
def test_no_change_to_the_body_goes_unnoticed(scheme):
    cipher = Cipher(KEY, scheme, PLACE)
    raw = base64.b64decode(cipher.encrypt([b"GB82"])[0])
    for at in range(18, len(raw)):
        altered = raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :]
        with pytest.raises(DecryptionError):
            cipher.decrypt(Ciphertext.parse(base64.b64encode(altered).decode(), scheme))


@pytest.mark.parametrize(
    "text", ["", "é", "not base64", hashlib.sha256().hexdigest(), "AQE" + "A" * 21, "Ag" + "E" * 102]
)
def test_what_is_no_ciphertext_is_refused_before_any_key_is_used(text):
    with pytest.raises(DecryptionError):
        Ciphertext.parse(text, Scheme.FILE)


@pytest.mark.parametrize("scheme", Scheme)
@given(plaintexts=st.lists(st.binary(max_size=31), min_size=1))
def test_short_values_encrypted_together_are_ordinary_ciphertexts(scheme, plaintexts):
    cipher = Cipher(KEY, scheme, PLACE)
    size = len(cipher.encrypt([b""])[0])
    joined = cipher.encrypt_short(plaintexts).decode()
    texts = [joined[at : at + size] for at in range(0, len(joined), size)]
    assert [cipher.decrypt(Ciphertext.parse(text, scheme)) for text in texts] == plaintexts
    assert len(set(texts)) == len(set(plaintexts) if scheme is Scheme.SHARED else plaintexts)
