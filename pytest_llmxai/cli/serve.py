"""`llmxai serve`: a study's `Checker` over HTTP. No part of a request is stored or logged."""

import hmac
import json
import logging
import os
import re
import sys
from argparse import Namespace
from functools import partial
from typing import Any

from aiohttp import web

from pytest_llmxai.checking.arguments import ArgumentError
from pytest_llmxai.checking.checker import Checker
from pytest_llmxai.checking.truths import Truths
from pytest_llmxai.data.tables.names import quoted
from pytest_llmxai.sources.asking import type_and_place
from pytest_llmxai.study.errors import StudyError
from pytest_llmxai.study.limits import NESTING

TOKEN = "LLMXAI_SERVE_TOKEN"
MOST_BYTES = 2 << 20
_LOOPBACK = re.compile(r"(?i)(?:localhost|127(?:\.\d+){3}|\[::1])(?::\d+)?|::1")
_KEYS = ("reply", *Truths.__struct_fields__)


def run_serve(args: Namespace) -> int:
    token = os.environ.get(TOKEN, "").strip()
    if not (token or _LOOPBACK.fullmatch(args.host)):
        raise StudyError(f"--host is not loopback, so callers need a token. Set {TOKEN} to one.")
    try:
        checker = Checker.from_study(args.study, args.prompt, args.model)
    except ArgumentError as error:
        raise StudyError(re.sub(r"Set (prompt|model)=", r"Add --\1", str(error))) from None
    app = web.Application(client_max_size=MOST_BYTES)
    app.router.add_post("/check", partial(_check, checker, token))
    app.router.add_get("/health", _health)
    logging.getLogger("aiohttp.server").disabled = True  # it quotes a malformed request
    try:
        say = partial(print, flush=True)
        web.run_app(app, host=args.host, port=args.port, access_log=None, print=say)
    except (OSError, OverflowError) as error:
        raise StudyError(f"It cannot listen: {error}. Change --host or --port.") from None
    return 0


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


async def _check(checker: Checker, token: str, request: web.Request) -> web.Response:
    sent = request.headers.get("Authorization", "")
    if token and not hmac.compare_digest(os.fsencode(sent), os.fsencode(f"Bearer {token}")):
        return _error(401, f'Send the header "Authorization: Bearer TOKEN", with {TOKEN}.')
    # A web page can give this machine a name of its own, and can post a form, but not JSON.
    if not (token or _LOOPBACK.fullmatch(request.headers.get("Host", ""))):
        return _error(403, f"Host must be localhost or 127.0.0.1, unless {TOKEN} is set.")
    if request.content_type != "application/json":
        return _error(415, 'Send the header "Content-Type: application/json".')
    try:
        result = await checker.acheck(**_arguments(await request.read()))
        return web.json_response(result.as_dict())
    except web.HTTPRequestEntityTooLarge:
        return _error(413, f"The body is over {MOST_BYTES:,} bytes. Send one reply at a time.")
    except (web.RequestPayloadError, ConnectionError):
        return _error(400, "The body is cut short or wrongly encoded. Send it again.")
    except StudyError as error:
        return _error(400, str(error))
    except Exception as error:  # its text may quote the letter
        print(cause := f"The check raised {type_and_place(error)}.", file=sys.stderr)
        return _error(500, cause)


def _error(status: int, cause: str) -> web.Response:
    return web.json_response({"error": cause}, status=status)


def _arguments(body: bytes) -> dict[str, Any]:
    too_deep = f"The body is nested over {NESTING} deep. Flatten it."
    try:
        level = [given := json.loads(body, object_pairs_hook=_object)]
    except RecursionError:
        raise StudyError(too_deep) from None
    except ValueError as error:
        raise StudyError(f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(given, dict) or "reply" not in given:
        raise StudyError('The body must be an object, with the text to check under "reply".')
    for _ in range(NESTING):
        inner = (it.values() if isinstance(it, dict) else it for it in level)
        level = [it for each in inner for it in each if isinstance(it, dict | list)]
    if level:
        raise StudyError(too_deep)
    if unknown := [key for key in given if key not in _KEYS]:
        raise StudyError(f"The body has {quoted(unknown)}. Its keys are: {', '.join(_KEYS)}.")
    return given


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise StudyError("An object in the body has a key twice. Give each once.")
    return found
