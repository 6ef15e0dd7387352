"""The markup around numbers in a model's reply: LaTeX, tags and bold."""

import re
from fractions import Fraction

_SIGNS = re.compile(r"[\\<*×·^_{$°⁰-⁹²³¹]")
_DEEPEST = 8
_PLAIN = r"-?\d{1,50}(?:\.\d{1,50})?"
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SIMPLE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"<<[^<>\n]{0,200}=[^<>\n]{0,200}>>", ""),  # a calculator's note, as in GSM8K
        (r"<sup>([^<>]{1,20})</sup>", r"^{\1}"),
        (r"</?[A-Za-z][\w:-]{0,40}(?: [\w-]+=\"[^<>\"]{0,100}\")* ?/?>|<\|[^<>|]{1,40}\|>", " "),
        (
            r"(?<![\d)])\*\*|\*\*(?![\d(])|(?<!\w)__|__(?!\w)|\\!|\\(?:left|right|displaystyle)\b",
            "",
        ),
        (r"\{([,.])\}", r"\1"),
        (r"\^\{?\\circ\}?|\\degree|°", " "),
        (
            r"\\[,;: ()\[\]\\]|\\q?quad\b|\\(?:begin|end)\{(?:align|equation|gather)\w*\*?\}|\$\$",
            " ",
        ),
        (r"\\([$%])", r"\1"),
        (r"\\(?:approx|Rightarrow|implies|therefore)\b", "="),
        (r"\\(?:leq?|lt|geq?|gt|neq?)(?![a-z])", "≠"),
        (r"\\[dtc]?frac ?(\d)(\d)", r"\\frac{\1}{\2}"),
    )
]
_STYLED = re.compile(
    r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm|normal)?|math(?:bf|rm|it)|boldsymbol|underline|num)"
    r" ?\{((?:[^{}]|\{[^{}]{0,200}\}){0,400})\}"
)
_FRACTION = re.compile(rf"(\d ?)?(-)?\\[dtc]?frac ?\{{ ?({_PLAIN}) ?\}} ?\{{ ?({_PLAIN}) ?\}}")
_POWER_OF_TEN = re.compile(
    r"(?<=\d) ?(?:\\times|\\cdot|[×·*x]) ?10 ?"
    r"(?:(?:\^|\*\*) ?(?:[{(] ?([+-]?\d{1,3}) ?[})]|([+-]?\d{1,3})(?![.,]?\d))"
    r"|([⁻⁺]?[⁰-⁹²³¹]{1,3}))"
)
_MARKED = re.compile(
    r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}\}){0,400})\}"
    r"|<(?:final_)?answer>([^<]{0,400})</",
    re.IGNORECASE,
)


def unmarked(text: str) -> str:
    r"""`\boxed{9{,}500}` is `9,500`, and `\frac{1}{2}` is `1/2`. Other formulas are kept."""
    if not _SIGNS.search(text) and "x" not in text:
        return text
    for pattern, replacement in _SIMPLE:
        text = pattern.sub(replacement, text)
    for _ in range(_DEEPEST):
        text, changes = _STYLED.subn(r"\1", text)
        if not changes:
            break
    text = _FRACTION.sub(_fraction, text)
    return _POWER_OF_TEN.sub(lambda m: f"e{(m[1] or m[2] or m[3]).translate(_RAISED)}", text)


def marked_answers(text: str) -> list[str]:
    r"""What each `\boxed{...}` and `<answer>` holds."""
    return [boxed or tagged for boxed, tagged in _MARKED.findall(text) if (boxed or tagged).strip()]


def _fraction(match: re.Match[str]) -> str:
    whole, minus, above, below = match.groups()
    if not Fraction(below):
        return match[0]
    value = Fraction(above) / Fraction(below)
    if whole:  # a mixed number, unless it is a difference or a product
        is_mixed = not minus and 0 < value < 1
        return f"{whole.strip()} {value}" if is_mixed else match[0]
    return f"-{value}".removeprefix("--") if minus else str(value)
