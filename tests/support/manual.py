"""The manual's pages, taken apart."""

from markdown_it import MarkdownIt

from support.sandbox import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
GUIDE = sorted(REPO.glob("docs/guide/*.md"))
READMES = sorted(REPO.glob("examples/*/README.md"))


def text(page):
    return page.read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(text(page))


def blocks(page):
    """Each fenced block as (the second-level heading above it, its info string, its content)."""
    found, heading, parsed = [], "", tokens(page)
    for at, token in enumerate(parsed):
        if token.type == "heading_open" and token.tag == "h2":
            heading = parsed[at + 1].content
        elif token.type == "fence":
            found.append((heading, token.info, token.content))
    return found


def name(page):
    return page.relative_to(REPO).as_posix()
