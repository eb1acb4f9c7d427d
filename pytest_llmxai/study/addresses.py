"""What an output may show of an address: its scheme, host, port, and its path up to any token."""

import re
from urllib.parse import unquote, unquote_plus, urlsplit

MASK = "[redacted]"
_ADDRESS = re.compile(
    r"://(?:[^/?#]*@)?"
    r"(?P<shown>(?:[\w.-]*|\[[\da-fA-F:.]+])(?::\d+)?(?:/[\w.~%/:+-]*|(?=[?#]|\Z)))?(?P<rest>.*)",
    re.DOTALL,
)
_IN_A_SENTENCE = re.compile(r"""://\S*[^\s"').,:]""")
# A part of a path with a long run of letters and digits, or a UUID, as a webhook's key has.
_TOKEN = re.compile(
    r"(?<=/)[^/]*?(?:(?=[a-z]*+\d)(?=\d*+[a-z])[a-z\d]{16}|[\da-f]{8}(?:-[\da-f]{4}){4})[^/]*",
    re.IGNORECASE,
)


def is_url(address: str) -> bool:
    try:
        url = urlsplit(address)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def shown_address(value: str) -> str:
    """A value that may end in an address, with the rest of that address masked."""

    def shown(found: re.Match[str]) -> str:
        start, *after_a_token = _TOKEN.split(found["shown"] or "", maxsplit=1)
        return f"://{start}?{MASK}" if after_a_token or found["rest"] else f"://{start}"

    return _ADDRESS.sub(shown, value)


def with_addresses_shown(message: str) -> str:
    """The same for a message, in which an address ends at a space."""
    return _IN_A_SENTENCE.sub(lambda found: shown_address(found[0]), message)


def private_parts(address: str) -> set[str]:
    """The user, password, tokens and query's pairs and values, as written, sent and decoded."""
    start, _, query = address.partition("#")[0].partition("?")
    user = start.rpartition("://")[2].partition("/")[0].rpartition("@")[0]
    pairs = query.split("&")
    tokens = _TOKEN.findall("/" + start.rpartition("://")[2].partition("/")[2])
    parts = {*tokens, *user.split(":", 1), *pairs, *(pair.partition("=")[2] for pair in pairs)}
    spelt = {read(part) for part in parts if part for read in (str, unquote, unquote_plus)}
    return spelt | {part.replace(" ", "+") for part in spelt}
