"""Code, docs and translated messages from unpacked PyPI, npm and Debian packages."""

import gettext
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

from secjev.corpus.splits import seeded
from secjev.corpus.texts.format import FOREIGN, LANGUAGES, NAME, NATIVE, Document, Sentence

SOURCE = "packages"
_KINDS = {
    "code": ".py .js .mjs .ts .tsx .go .rs .rb .php .pm .pl .c .h .sh .sql .css .lua .ps1 .java .toml .cfg .conf",
    "doc": ".md .mdx .rst .txt .pod .adoc",
    "html": ".html .page",
    "api": ".json .yaml .yml .csv .xml",
}
_KIND_OF = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}
_CHARACTERS = {"code": 240_000, "doc": 300_000, "html": 300_000, "api": 60_000, "web": 300_000}  # of one package
_TRANSLATED_CHARACTERS = 150_000  # of one package, in each further language
_SMALLEST, _LARGEST = 200, 50_000
_MESSAGES, _NAMES = 2_500, 40  # of one package in one language, and of one file
# Too near a trained language to tell from it in one sentence; and Latin, which is filler text.
_UNDECIDED = {"an", "gl", "ia", "ie", "la", "li", "ms"}

_LOCALE = re.compile(r"/(?:html|help|manual|fortunes|locale|lang|i18n)/([a-z]{2})(?:[-_@][A-Za-z]+)?(?:/|\.json$)")
_LEFT_OUT = re.compile(
    r"/(?:locales?|i18n|l10n|lang|languages?|translations?|off|declaration|providers|(?:home_assistant_)?intents)/"
    r"|/(?:ar|ko|pt-BR|zh)[/.]|\.min\.|lock\.|inject|jailbreak"
)
_MARKUP = re.compile(r"<[^>]*>|\{\{[^}]*\}\}|\[\[[^\]|]*\||[\[\]]|%\(\w+\)s|\$\w+\|?|%\w|^\w+\^")
_QUOTED = re.compile(r'^\s+\(?"([^"\n{#%]{3,40})",', re.MULTILINE)


def package_documents(folder: Path) -> Iterator[Document]:
    """A seeded sample of each package's whole files."""
    for package in sorted(folder.iterdir()):
        random, taken = seeded(package.name), defaultdict[tuple[str, str], int](int)
        paths = sorted(path for path in package.rglob("*") if path.is_file() and not path.is_symlink())
        for path in random.sample(paths, len(paths)):
            kind, language = _kind(path, package), _language(path, package)
            if not kind or language not in LANGUAGES:
                continue
            if taken[kind, language] < (_CHARACTERS[kind] if language == "en" else _TRANSLATED_CHARACTERS):
                for text in _texts(path, kind, random):
                    taken[kind, language] += len(text)
                    yield Document(SOURCE, package.name, kind, language, text)


def _language(path: Path, package: Path) -> str:
    if found := _LOCALE.search(path.as_posix()):
        return found[1]
    suffix = package.name.partition("fortunes-")[2]
    return {"br": "pt", "": "en"}.get(suffix, suffix)


def _kind(path: Path, package: Path) -> str | None:
    name = path.name.removesuffix(".gz").lower()
    if _LEFT_OUT.search(f"/{path.relative_to(package).as_posix()}"):
        return None
    if "/games/fortunes/" in path.as_posix():
        return None if path.suffix == ".dat" else "web"
    return "doc" if name.startswith(("readme", "changelog", "news")) else _KIND_OF.get(Path(name).suffix)


def _texts(path: Path, kind: str, random: Random) -> list[str]:
    if kind != "web" and path.stat().st_size > _LARGEST:
        return []
    try:
        text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    except (UnicodeError, OSError):
        return []
    if kind == "web":  # a collection of sayings and jokes
        sayings = text.split("\n%\n")
        return ["\n\n".join(random.sample(sayings, min(len(sayings), 15))) for _ in range(min(len(sayings) // 15, 10))]
    return [text] if _SMALLEST <= len(text) <= _LARGEST else []


def _messages(folder: Path) -> Iterator[tuple[str, str, list[str]]]:
    """Each package's name, with a sample of its translated sentences for each language."""
    for package in sorted(folder.iterdir()):
        found: dict[str, set[str]] = defaultdict(set)
        for path in sorted([*package.rglob("*.mo"), *package.glob("**/languages/i18n/*.json")]):
            if (locale := _LOCALE.search(path.as_posix())) and locale[1] not in _UNDECIDED:
                found[locale[1]].update(" ".join(_MARKUP.sub("", text).split()) for text in _translations(path))
        for language, texts in sorted(found.items()):
            prose = sorted(text for text in texts if 25 <= len(text) <= 400 and text not in found.get("en", ()))
            yield package.name, language, seeded(package.name, language).sample(prose, min(len(prose), _MESSAGES))


def _translations(path: Path) -> list[str]:
    try:
        if path.suffix == ".json":
            return [text for text in json.loads(path.read_bytes()).values() if isinstance(text, str)]
        with path.open("rb") as file:
            catalogue = vars(gettext.GNUTranslations(file))["_catalog"]
    except (ValueError, OSError, LookupError):
        return []
    return [text for original, text in catalogue.items() if original and isinstance(original, str) and text != original]


def translated(folder: Path) -> Iterator[Document | Sentence]:
    """Messages as sentences, those in a trained language as documents too, and names and addresses."""
    for package, language, texts in _messages(folder):
        label = NATIVE if language in LANGUAGES else FOREIGN
        yield from (Sentence("messages", f"{package}:{n % 50}", label, "", language, t) for n, t in enumerate(texts))
        for first in range(0, len(texts) if label == NATIVE else 0, 20):
            yield Document("catalogues", f"{package}:{first}", "doc", language, "\n".join(texts[first : first + 20]))
    for path in sorted(folder.glob("pypi-faker/*/faker/providers/*/*/__init__.py")):
        if path.parent.parent.name in ("person", "address", "company"):
            random, parts = seeded(path.parts[-3:]), _QUOTED.findall(path.read_text(encoding="utf-8"))
            for number in range(_NAMES if len(parts) > 20 else 0):
                names = (" ".join(random.sample(parts, random.randint(1, 3))) for _ in range(random.randint(1, 5)))
                yield Sentence("names", f"{path.parent.name}:{number}", NAME, "", "en", ", ".join(names))
