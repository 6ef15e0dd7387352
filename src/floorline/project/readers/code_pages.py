"""Telling Windows-1252 from the other Latin code pages, which spell other letters with its bytes.

Detector libraries take too many Western files for something else, and their answers change between
releases. This only raises a doubt, and only where the Western reading is no language's spelling.
"""

import re

_WESTERN = (
    "àçèéíïòóúü",  # Catalan
    "åæèéóòôø",  # Danish and Norwegian
    "áäèéêëíîïóôöúûü",  # Dutch and Afrikaans
    "äõöüšž",  # Estonian
    "äåéöšž",  # Finnish and Swedish
    "àâæçèéêëîïôœùûüÿ",  # French
    "äéößü",  # German
    "áæðéíóöøúýþ",  # Icelandic and Faroese
    "àèéìíòóùú",  # Italian
    "àáâãçéêíóôõúü",  # Portuguese
    "áéíñóúü",  # Spanish
)
_OTHERS = (
    ("1250", "čćđšž"),  # Croatian or Slovene
    ("1250", "áčďéěíňóřšťúůýž"),  # Czech
    ("1250", "áéíóöőúüű"),  # Hungarian
    ("1250", "ąćęłńóśźż"),  # Polish
    ("1250", "ăâîşţ"),  # Romanian
    ("1250", "áäčďéíĺľňóôŕšťúýž"),  # Slovak
    ("1254", "âçğıîöşûü"),  # Turkish
    ("1257", "āčēģīķļņšūž"),  # Latvian
    ("1257", "ąčęėįšųūž"),  # Lithuanian
)
_WORD = re.compile(rb"[A-Za-z\x80-\xff]+")
_RARE = re.compile(r"[ðýþšž]|õ(?!e)|º[a-z]")
_ICELANDIC_VOWELS = set("áæéíóú")
_MARKS = set("ªºµ")
_STRAYS = 0.03
"""The share of words, such as foreign names, that may be outside the language's alphabet."""


def rival_reading(sample: bytes) -> tuple[str, bytes] | None:
    """The number of a Windows code page that reads better than 1252, and a word that differs."""
    words = [word for word in dict.fromkeys(_WORD.findall(sample)) if not word.isascii()]
    western = _read(words, "1252")
    if not _is_suspect(western):
        return None
    for page, alphabet in _OTHERS:
        other = _read(words, page)
        strays = sum(not _letters(word) <= set(alphabet) for word in other)
        if strays <= _STRAYS * len(words):
            for word, ours, theirs in zip(words, western, other, strict=True):
                if _letters(theirs) - _letters(ours):
                    return page, word
    return None


def _is_suspect(words: list[str]) -> bool:
    """A file may mix languages, so a mixture counts only within a word, or with a rare letter.

    A rare letter in a name, such as Škoda, says nothing of the text around it.
    """
    spellings = set(map(_letters, words))
    letters = frozenset[str]().union(*spellings)
    if _is_western(letters):
        return "ý" in letters and len(words) > 1 and not letters & _ICELANDIC_VOWELS
    has_rare = any(_RARE.search(word) for word in words if word.islower())
    return has_rare or not all(map(_is_western, spellings))


def _is_western(letters: frozenset[str]) -> bool:
    return any(letters <= set(alphabet) for alphabet in _WESTERN)


def _read(words: list[bytes], page: str) -> list[str]:
    return [word.decode(f"cp{page}", "replace") for word in words]


def _letters(word: str) -> frozenset[str]:
    """Those beyond ASCII, in lower case. The marks in `nº` and `1ª` are none."""
    return frozenset(c for c in word.lower() if c.isalpha() and not c.isascii()) - _MARKS
