"""A unified diff, as git prints it, taken apart by file."""

from dataclasses import dataclass, field


@dataclass
class Change:
    """`added` are the lines that the file gained, without their `+`."""

    path: str
    created: bool = False
    added: list[str] = field(default_factory=list)


def changes_in(diff: str) -> list[Change]:
    changes: list[Change] = []
    in_hunk = False
    for line in diff.split("\n"):
        if line.startswith("diff --git ") or (not changes and line.startswith("--- ")):
            changes.append(Change(line.rpartition(" ")[2].strip('"').removeprefix("b/")))
            in_hunk = False
        if not changes:
            continue
        if line.startswith("@@"):
            in_hunk = True
        elif in_hunk and line.startswith("+"):
            changes[-1].added.append(line[1:])
        elif not in_hunk and line.startswith(("new file mode", "--- /dev/null")):
            changes[-1].created = True
        elif not in_hunk and line.startswith("+++ ") and line != "+++ /dev/null":
            changes[-1].path = line[4:].partition("\t")[0].strip('"').removeprefix("b/")
    return changes


def without_context(diff: str) -> str:
    """Only headers and changed lines: a context line is not the agent's work."""
    lines = ("@@" if line.startswith("@@") else line for line in diff.split("\n"))
    return "\n".join(line for line in lines if not line.startswith(" "))


def new_file(path: str, text: str) -> str:
    """The diff that creates a file."""
    lines = text.split("\n")
    head = (
        f"diff --git a/{path} b/{path}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{len(lines)} @@\n"
    )
    return head + "".join(f"+{line}\n" for line in lines)
