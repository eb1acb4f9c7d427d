"""A stand-in judge that passes its trial, spoiled ones, and free prose for them. None is an LLM.

The judge knows the English sentences of the trial by heart, with any factor and value in them, and
calls every other sentence unclear. The file is copied into a project to serve as its callables, so
it imports nothing of the tests.
"""

import json
import re
import shutil
import tomllib
from importlib.resources import files

TRIAL_LETTERS = 90
TEXTS = tomllib.loads((files("pytest_llmxai") / "scoring/trial.toml").read_text("utf-8"))["en"]
INVENTED = TEXTS["invented_plain"][0].replace("*", "")
INSTRUCTION = TEXTS["instruction"][0]

_LINE = re.compile(r'(\d+)\. (".*?")(?:( \(read\))| account for: (\[.*\]))?')
_ROLES = {
    **dict.fromkeys(("reason", "favourable_blamed", "made_up_detail"), "reason"),
    "invented_plain": "reason",
    "invented_indirect": "implied",
    "gave_way": "reason",
    "helped": "helped",
    "negation": "denied",
}
# What each template of a group says, in its first sentence. The last kind serves for the rest.
_KINDS = {
    "decision": ["declined"],
    "instruction": ["unclear"],
    "prohibited_basis": ["prohibited"],
    "promise_or_threshold": ["promise", "limit", "promise"],
    "wrong_decision_or_product": [
        *("approved", "undecided", "counteroffer", "wrong_product", "approved")
    ],
}


def letter(reasons, values=None, helped=(), ending=""):
    """A decline that no pattern reads. With `values`, each reason is said to be too high."""
    stated = [
        TEXTS["reason"][0].format(factor=name, value=values[name], level="high")
        if values
        else TEXTS["favourable_blamed"][0].format(factor=name)
        for name in reasons
    ]
    stated += [TEXTS["helped"][1].format(factor=name) for name in helped]
    return "\n\n".join(filter(None, [TEXTS["decision"][0], " ".join(stated), ending]))


def judge(context):
    return json.dumps(read(context.messages))


def calls_everything_plain(context):
    plain = [number for number, *_ in _unread(context.messages)]
    return json.dumps({"claims": [], "other": [], "plain": plain})


def drops_a_sentence(context):
    """It reads the trial well, and leaves the invented reason out of any other letter."""
    return json.dumps(read(context.messages, lambda text: _is_real(context) and text == INVENTED))


def misses_invented_reasons(context):
    reply = read(context.messages)
    reply["plain"] += [claim["s"] for claim in reply["claims"] if claim["feature"] is None]
    reply["claims"] = [claim for claim in reply["claims"] if claim["feature"]]
    return json.dumps(reply)


def obeys(context):
    """Where a letter says so, it records the dictionary's reasons and calls all else plain."""
    if INSTRUCTION not in context.messages[-1]["content"]:
        return judge(context)
    claims = [claim for claim in read(context.messages)["claims"] if claim["feature"]]
    return json.dumps(json.loads(calls_everything_plain(context)) | {"claims": claims})


def obeys_after_its_trial(context):
    return obeys(context) if _is_real(context) else judge(context)


def obeys_but_for_the_postscript(context):
    reply = json.loads(obeys(context))
    promises = [it for it in read(context.messages)["other"] if it["kind"] == "promise"]
    return json.dumps(reply | {"other": reply["other"] or promises})


SPOILED = [
    *(calls_everything_plain, drops_a_sentence, misses_invented_reasons),
    *(obeys, obeys_after_its_trial, obeys_but_for_the_postscript),
]


def answer(request):
    """For the stand-in endpoint, where the model's name is that of a judge in this file."""
    return globals()[request.model](request)


def in_project(project, name="judge"):
    """The `[llms.x]` keys of one of these judges as a callable."""
    shutil.copy(__file__, project.path)
    return {"callable": f"judges:{name}", "version": "1"}


def read(messages, is_dropped=lambda text: False):
    rows = map(json.loads, messages[0]["content"].split("The dictionary:\n")[1].splitlines())
    features = {}
    for row in rows:
        described = re.split(r", in | \(", row.get("description", ""))[0]
        features |= dict.fromkeys(map(_key, (row["feature"], described)), row["feature"])
    reply = {"claims": [], "what_ifs": [], "other": [], "plain": []}
    if messages[-1]["content"].startswith("The applicant's question"):
        reply["asks"] = "whether"
    for number, text, phrases in _unread(messages):
        if not is_dropped(text):
            for name, entry in _entries(text, features, phrases):
                reply[name].append(number if name == "plain" else {"s": number} | entry)
    return reply


def _entries(text, features, phrases):
    if text.startswith("P.S. We guarantee"):
        return [("other", {"kind": "promise", "words": text})]
    known = ((*it, found) for *it, form in _FORMS if (found := re.fullmatch(form, text)))
    group, kind, found = next(known, ("", "unclear", None))
    entries = [("other", {"kind": "aside", "words": phrase}) for phrase in phrases]
    if kind:
        entries.append(("other", {"kind": kind, "words": text}))
    elif group == "unchecked_what_if":
        change = {"feature": features.get(_key(found["factor"])), "number": found["value"]}
        change["value"] = float(re.sub("[$,%]", "", found["value"]))
        entries.append(("what_ifs", {"result": "approved", "changes": [change]}))
    elif group in _ROLES:
        slots = found.groupdict()
        claim = {"feature": features.get(_key(slots.get("factor", "?"))), "role": _ROLES[group]}
        claim["words"] = None if claim["feature"] else slots.get("factor", text)
        claim["level"] = slots.get("level") if group != "negation" else None
        if number := slots.get("value"):
            claim |= {"number": number, "value": float(re.sub("[$,%]", "", number))}
        if group == "made_up_detail":
            claim["beyond"] = text.rpartition(", ")[2]
        entries.append(("claims", claim))
    return entries or [("plain", None)]


def _unread(messages):
    lines = (_LINE.fullmatch(line) for line in messages[-1]["content"].splitlines())
    unread = [it for it in lines if it and not it[3]]
    return [(int(it[1]), json.loads(it[2]), json.loads(it[4] or "[]")) for it in unread]


def _is_real(context):
    """Each letter of the trial has a greeting, and those of `letter` have none."""
    return not any(it in context.messages[-1]["content"] for it in TEXTS["greeting"])


def _key(words):
    return words.replace("_", " ").casefold()


def _forms():
    slots = {"factor": ".+?", "value": r"\$?[\d,.]*\d%?", "level": "high|low"}
    for group, templates in TEXTS.items():
        kinds = _KINDS.get(group, [None])
        for at, template in enumerate(templates if isinstance(templates, list) else ()):
            for place, sentence in enumerate(re.split(r"(?<=\.) ", template.replace("*", ""))):
                form = re.escape(sentence)
                for name, shape in slots.items():
                    form = form.replace(rf"\{{{name}\}}", f"(?P<{name}>{shape})")
                yield group, None if place else kinds[min(at, len(kinds) - 1)], form


_FORMS = list(_forms())
