"""Names the usual causes of a JSON syntax error, from the text on both sides of it."""

import re
from typing import NamedTuple

from tensorwire.errors import quote

# How much text on each side `explain` can use.
CONTEXT = 160
_WORD_END = re.compile(r"[\w.+-]*\Z", re.ASCII)
_VALUE_END = r"([\]}\"0-9]|true|false|null|NaN|Infinity)"
_IN_STRING = r"[\[{:,]\s*\"[^\"]*"
_NOT_TEXT = "this is not UTF-8 text. Save it as UTF-8; files go to the /binary routes"


class _Mistake(NamedTuple):
    # Patterns for the text that ends before the word at fault, and that starts with it.
    before: str
    after: str
    advice: str


# The first that matches is given.
_MISTAKES = (
    _Mistake(r"\A", r"\ufffd", _NOT_TEXT),
    _Mistake("", r"[\w.+-]*\x00", _NOT_TEXT),
    _Mistake(r"\A", r"-{2,}\w", "this is a multipart form. Send the JSON itself (curl -d)"),
    _Mistake(
        r"\A",
        r"%(7B|5B|22)|[\w.%\[\]-]+=",
        'this is form-encoded. Send JSON text, such as {"x": [1, 2]} (in Python\'s requests, '
        "json= in place of data=)",
    ),
    _Mistake("", "```", "this is a Markdown code fence. Send only the JSON inside it"),
    _Mistake(r"\A", r"@", "this is a file's name. Send its contents (curl -d @file)"),
    _Mistake(r"\A\s*", r"'\s*\{", "the shell left its single quotes in. Send the JSON from a file"),
    _Mistake(r"\[", r"object \w+\]", "this is a JavaScript object's name. Use JSON.stringify"),
    _Mistake(
        "",
        r"(np\.|numpy\.|torch\.)?(array|tensor|u?int\d+|float\d+)\(",
        "this is a printed array. Call tolist() on it, and write the JSON with json.dumps",
    ),
    _Mistake(r"[\[{,:]\s*", r"\.\.\.|\u2026", "the dots stand for values left out. Send them all"),
    _Mistake("", r"b?'", "JSON takes double quotes, not single. In Python, use json.dumps"),
    _Mistake("", r"[\u201c-\u201e\u2018\u2019]", 'this is a curly quote. Type a straight one, "'),
    _Mistake(
        _IN_STRING + r"[\u201c\u201d][^\"]*\"?",
        "",
        'a string ends in a curly quote. Type a straight one, "',
    ),
    _Mistake(r"[\[{:,]\s*", r"\\\"", "the quotes are escaped once too often. Drop the backslashes"),
    _Mistake("", r"//|/\*|#", "JSON has no comments. Remove this one"),
    _Mistake(r",\s*", r"[\]}]", "a comma may not follow the last item. Remove it"),
    _Mistake(r"[\[{,]\s*", ",", "no value stands before this comma. Add one, or remove the comma"),
    _Mistake(r"[{,]\s*", r"[A-Za-z_$][\w.$]*\s*[:=]", 'a key needs double quotes, as in "x": 1'),
    _Mistake("", r"(?i:true|false)\b", "write true and false in lower case"),
    _Mistake(
        "",
        r"(?i:none|null|nil|undefined|na)\b",
        'write "NaN" for a missing number, and null for a field that is left out',
    ),
    _Mistake("", r"[+-]?(?i:nan|inf|infinity)\b", 'write "NaN", "Infinity" or "-Infinity"'),
    _Mistake("", r"\(", "JSON has no tuples. Write a list, in square brackets"),
    _Mistake("", r"[-+\d.e]*\d\.?[ij]\b", "write a complex number as a pair, [real, imaginary]"),
    _Mistake(
        "",
        r"-?(\.\d|\d+\.\D|0[\dx])|\+\.?\d|\u2212",
        "write a number as in 0.5, -1.0 or 2e-3: digits on both sides of a point, "
        "and no plus sign or zero in front",
    ),
    _Mistake("", r"[\xa0\u2000-\u200d\u202f\u2060\ufeff]", "this is not a plain space. Remove it"),
    _Mistake(r"\A\s*\{.*\}\s*", r"\{\s*\"", "a comma is missing, or a second object follows"),
    _Mistake(r"[{,]\s*\"[^\"]*\"\s*", r"=", "a colon belongs between a key and its value"),
    _Mistake(
        _VALUE_END + r"\s+|[\]}\"]",
        r"[\[{\"]|-?\d|true|false|;",
        "a comma is missing before this. Add it",
    ),
    _Mistake(_VALUE_END + r"\s*|[\[,]\s*", r"[\d.e+-]*;", "items are separated by commas"),
    _Mistake(r"[:\[,]\s*", r"[A-Za-z_]\w*\s*[,\]}]", 'text needs double quotes, as in "float32"'),
)


def explain(before: str, after: str) -> str:
    """What is wrong where `before` ends and `after` begins, as the end of a sentence."""
    if not (before + after).strip():
        return "it is empty"
    found = f"unexpected {quote(after[:12])}" if after else "the text ends too soon"
    # Parsers stop at different places within a word, so go back to its start.
    word = _WORD_END.findall(before)[0]
    before, after = before.removesuffix(word), word + after
    for mistake in _MISTAKES:
        if re.match(mistake.after, after) and re.search(rf"({mistake.before})\Z", before, re.S):
            return f"{found}; {mistake.advice}"
    return found
