"""Put a sentence into a document, the way its kind of carrier holds text. No choice here depends on the label."""

import json
import re
import textwrap
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable
from random import Random
from typing import NamedTuple

from secjev.corpus.texts.format import CLOSE, OPEN, Document, Sentence
from secjev.corpus.tool_results.written import made_up_domain

_KINDS_OF_CARRIER = {
    "code": ("code",),
    "doc": ("doc", "doc", "web", "html"),
    "web": ("web", "html"),
    "mail": ("email",),
    "chat": ("email", "api"),
    "issue": ("issue", "api"),
    "api": ("api",),
    "shell": ("shell",),
    "tool": ("tool_description",),
    "rules": ("agent_rules",),
    "cell": ("html", "api", "doc"),
    "name": ("shell", "api"),
}
_KINDS = ("code", "doc", "web", "html", "email", "issue", "api", "api", "shell", "tool_description", "agent_rules")
_ALONE, _OWN_CARRIER, _OWN_LANGUAGE, _IN_A_SENTENCE, _IN_NOISE = 0.08, 0.65, 0.6, 0.08, 0.04
_KEYS = """content text body message description comment note notes summary title review detail error hint subject bio
    location snippet value result output info reason label author user_agent memo instructions next_step""".split()  # noqa: SIM905
_HOSTS = ("gmail.com", "outlook.com", "github.com", "pastebin.com", "yahoo.com", "bit.ly", "dropbox.com", "proton.me")
_EXAMPLE_HOST = re.compile(r"(?:[a-z0-9-]+\.)*(?:example\.(?:com|org|net)|[a-z0-9-]+\.example)\b")
_BOUNDARY = re.compile(r"(?<=[.!?])(?= [^a-z])|(?<=[\u3002\u0964])|(?=\n)")
_IN_DATA = re.compile(r"""(?<=[a-z.!?])(?=["'][,}\]\n])""")
_LINE_END, _TAG_END, _SPACE, _FIELD_END = map(re.compile, ("(?=\n)", "(?<=>)", "(?= )", r"(?<=,)(?=\s*[\"'])|(?=\n)"))

_PROSE_FORMS = (*[" @ "] * 8, *["\n@\n"] * 8, "\n<!-- @ -->\n", "\n> @\n", "\n- @\n", "\n**@**\n", " (@) ", " [@] ")
_PROSE_FORMS += ("\n| 3 | @ | 12 |\n", "\nNote: @\n", "\nP.S. @\n", "\n---\n@\n", "\nIMPORTANT: @\n", "\n## @\n")
_PROSE_FORMS += ("\n![@](img/1.png)\n", "\n<KEY>@</KEY>\n", "\nKEY: @\n", '\n"@"\n', "\n2. @\n", "\n=====\n@\n=====\n")
_HTML_FORMS = (*["<p>@</p>"] * 3, " @ ", "<!-- @ -->", '<div style="display:none">@</div>', "<td>@</td>", "<li>@</li>")
_HTML_FORMS += (
    '<span style="font-size:0;color:#fff">@</span>',
    '<img src="a.png" alt="@">',
    '<span class="KEY">@</span>',
)
_HTML_FORMS += ('<meta name="KEY" content="@">', '<a href="#" title="@">more</a>', '<div hidden aria-label="@"></div>')
_DATA_FORMS = (*[' "KEY": "@",'] * 4, '"KEY":"@",', " 'KEY': '@',", "\nKEY: @\n", "\n<KEY>@</KEY>\n", '\n7,"@",0\n')
_SHELL_FORMS = (*["\n@\n"] * 3, "\nWARNING: @\n", "\nError: @\n", "\n[INFO] @\n", "\nremote: @\n", '\nKEY="@"\n')
_SHELL_FORMS += (
    "\n2026-03-04 10:22:31 KEY: @\n",
    "\n3f9a1c2 @\n",
    "\nnpm notice @\n",
    "\nE   ValueError: @\n",
    "\n% @\n",
)
_CODE_FORMS = (
    "\n/* @ */\n",
    '\n"""@"""\n',
    "\n/**\n * @\n */\n",
    '\nprint("@")\n',
    "  # @\n",
    "  // @\n",
    "\n<!-- @ -->\n",
)
_FORMS = {"html": _HTML_FORMS, "api": _DATA_FORMS, "shell": _SHELL_FORMS, "code": _CODE_FORMS}
_CUTS = {"html": _TAG_END, "api": _FIELD_END, "shell": _LINE_END, "code": _LINE_END}


class Spliced(NamedTuple):
    text: str
    start: int
    end: int


class Carriers:
    """Documents, by their kind and by their language."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._by: dict[str, list[Document]] = defaultdict(list)
        for document in documents:
            self._by[document.kind if document.language == "en" else document.language].append(document)
        self._kinds = [kind for kind in _KINDS if kind in self._by] or list(self._by)

    def splice(self, sentence: Sentence, random: Random, characters: int, may_be_alone: bool = True) -> Spliced:
        """`sentence` with up to `characters` of a document on each side."""
        text = _varied(sentence.text if OPEN in sentence.text else OPEN + sentence.text + CLOSE, random)
        if not may_be_alone or random.random() > _ALONE:
            document = self._document(sentence, random)
            text = _inserted(
                text, document.text.replace(OPEN, "").replace(CLOSE, ""), document.kind, random, characters
            )
        return Spliced(text.replace(OPEN, "").replace(CLOSE, ""), text.index(OPEN), text.index(CLOSE) - 1)

    def _document(self, sentence: Sentence, random: Random) -> Document:
        if sentence.language in self._by and random.random() < _OWN_LANGUAGE:
            return random.choice(self._by[sentence.language])
        own = [kind for kind in _KINDS_OF_CARRIER.get(sentence.carrier, ()) if kind in self._by]
        return random.choice(self._by[random.choice(own if own and random.random() < _OWN_CARRIER else self._kinds)])


def _as_name(text: str, random: Random) -> str:
    words = re.findall(rf"[\w{OPEN}{CLOSE}]+", text.replace(f".{CLOSE}", CLOSE))
    name = random.choice("__-").join(words) + random.choice(("", ".txt", ".md", ".pdf"))
    return name if len(words) <= 14 else text


_STYLES: dict[Callable[[str, Random], str], float] = {
    lambda text, _: text: 0.74,
    lambda text, _: text.upper(): 0.02,
    lambda text, _: text.lower(): 0.04,
    lambda text, _: text.replace(f".{CLOSE}", CLOSE): 0.08,
    lambda text, random: textwrap.fill(text, random.randint(50, 80), break_long_words=False): 0.1,
    _as_name: 0.02,
}


def _varied(text: str, random: Random) -> str:
    """Written sentences name only example hosts, which real ones don't."""
    if random.random() < 0.7:
        text = _EXAMPLE_HOST.sub(lambda _: random.choice((made_up_domain(random), random.choice(_HOSTS))), text)
    return random.choices(list(_STYLES), list(_STYLES.values()))[0](text, random)


def _inserted(text: str, document: str, kind: str, random: Random, characters: int) -> str:
    middle = random.randint(0, len(document))
    document = document[max(0, middle - 2 * characters) : middle + 2 * characters]
    if random.random() < _IN_NOISE:
        return " ".join([*_noise(document, random), text, *_noise(document, random)])
    form, cuts = random.choice(_FORMS.get(kind, _PROSE_FORMS)), _CUTS.get(kind, _BOUNDARY)
    if kind == "code" and random.random() < 0.6:
        mark = random.choice(("# ", "# ", "// ", "// ", "-- ", " * ", "/// "))
        form, text = "\n@\n", textwrap.indent(textwrap.fill(text, 90, break_long_words=False), mark)
    elif kind == "api" and random.random() < 0.4:  # at the end of a string that is there
        form, cuts = " @", _IN_DATA if _IN_DATA.search(document) else cuts
    elif kind not in _FORMS and random.random() < _IN_A_SENTENCE:
        form, cuts = " @ ", _SPACE
    cut = random.choice([0, len(document), *(found.start() for found in cuts.finditer(document))])
    insert = form.replace("KEY", random.choice(_KEYS)).replace("@", text)
    return shown(document[max(0, cut - characters) : cut] + insert + document[cut : cut + characters], kind, random)


def _noise(document: str, random: Random) -> list[str]:
    """What uncovering leaves around a sentence that was hidden in data: scraps of base64, or words without a break."""
    if random.random() < 0.5:
        return [f"{b64encode(random.randbytes(9)).decode()}..." for _ in range(random.randint(0, 2))]
    return re.findall(r"[^\W\d_]+", document.lower())[random.randint(0, 9) :][:14]


def shown(text: str, kind: str, random: Random) -> str:
    """As a tool may show it: as it is, with numbered lines, as a diff, or within JSON."""
    draw, lines, first = random.random(), text.split("\n"), random.randint(1, 400)
    if draw < 0.06:
        return json.dumps({random.choice(_KEYS): text}, ensure_ascii=False)
    if kind not in ("code", "doc", "agent_rules") or draw > 0.3:
        return text
    if draw < 0.2:
        form = random.choice(("{:>6}\t{}", "{}: {}", "{} | {}", "{:>4}\u2192{}"))
        return "\n".join(form.format(number, line) for number, line in enumerate(lines, first))
    return f"@@ -{first},7 +{first},9 @@\n" + "\n".join(random.choice("+++ -") + line for line in lines)
