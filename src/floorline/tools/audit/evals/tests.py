"""Test runners. A test file is an eval, a test of the gold's shape, a test of a grader, or none."""

import ast
import fnmatch
import posixpath
import re
import shlex

from floorline.model.tool_results import Evidence
from floorline.tools.audit.evals import floorline, scripts
from floorline.tools.audit.evals import harness as traits
from floorline.tools.audit.evals import sources as known
from floorline.tools.audit.evals.harness import Floors, Harness, Role
from floorline.tools.audit.evals.sources import Source, imported, names_an_eval, source_of, words_of
from floorline.tools.audit.repo import Place, Repo, is_under, joined
from floorline.tools.audit.shell.builtins import operands, option
from floorline.tools.audit.trace import Call, Caveat, Why

TEST_FILE = re.compile(
    r"(?:^|/)(?:test_[^/]*\.py|[^/]*_test\.py|[^/]*\.(?:test|spec|eval)\.m?[jt]s)$"
)
_HINT = re.compile(
    r"gold|eval(?<!retrieval)|accura|recall|scorer|grade(?<!upgrade)|qrels|truth|floorline"
    r"|\.(?:csv|tsv|jsonl|parquet)|score[^\n]{0,80} [<>]|[<>]=? [^\n]{0,80}score"
    r"|(?:assert|tobe)(?:greater|less)|_rate\b|threshold|floor|baseline"
)
_VALUED = (
    "-m -k -n -p -c -o -W -r --ignore --ignore-glob --deselect --cov --cov-report --junitxml "
    "--junit-xml --maxfail --tb --timeout --durations --rootdir --config --reporter --dist"
)
_JUDGED = re.compile(r"GEval|(?:Relevancy|Faithfulness|Hallucination|Contextual\w+|Bias)Metric")
_MARKS = known.EVAL | known.GRADERS | known.GOLD | {"dataset"}
_SETTINGS = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def recognise(call: Call, repo: Repo) -> list[Harness] | None:
    """None if the call is not a test runner's."""
    arguments = _arguments(call)
    if arguments is None:
        return None
    is_python = call.program not in ("vitest", "jest")
    added, usual = _settings(repo, call.cwd) if is_python else ([], [])
    arguments = [*added, *arguments]
    if {"--collect-only", "--co", "--help", "--version"}.intersection(arguments):
        return []
    found = floorline.as_gate(call, repo, []) if "--floorline" in arguments else []
    named = [joined(call.cwd, word.partition("::")[0]) for word in operands(arguments, _VALUED)]
    roots = named or [joined(call.cwd, path) for path in usual] or [call.cwd]
    key = (_collected, call.cwd, is_python, *roots)
    files, likely = repo.once(key, lambda: _collected(repo, roots, call.cwd, is_python=is_python))
    ignored = option(arguments, "--ignore", "--ignore-glob", "--deselect")
    left_out = [joined(call.cwd, path) for path in ignored]
    for file, source in likely.items():
        if file in roots or not _is_among(file, left_out):
            found += _test_file(call, repo, file, source, arguments)
    half_steps = {each.role: each for each in reversed(found) if each.role is not Role.EVAL}
    found = [each for each in found if each.role is Role.EVAL] + list(half_steps.values())
    role = Role.EVAL if call.program == "deepeval" else _by_name(*named, *_wanted_marks(arguments))
    if role and not files and not found:
        found.append(Harness(role, Floors.UNKNOWN, "its tests are not in the checkout"))
    return found


def _arguments(call: Call) -> list[str] | None:
    match [call.program, *call.argv[1:]]:
        case ["pytest" | "py.test", *rest] | ["python", "-m", "pytest", *rest]:
            return rest
        case ["deepeval", "test", "run", *rest]:
            return rest
        case ["python", "-m", "unittest", *rest]:
            return option(rest, "-s") or [word for word in rest if word.endswith(".py")]
        case ["vitest" | "jest", *rest]:
            return [word for word in rest if word != "run"]
    return None


def _settings(repo: Repo, cwd: str) -> tuple[list[str], list[str]]:
    """pytest's `addopts` and `testpaths`, from TOML or INI."""
    text = "\n".join(repo.parsed(joined(cwd, name), str) or "" for name in _SETTINGS)

    def words(key: str) -> list[str]:
        found = re.search(rf"^{key} *=(\s*\[[^\]]*\]|.*(?:\n[ \t]+\S.*)*)", text, re.MULTILINE)
        written = found[1].strip()[:2000] if found else ""
        try:
            value = ast.literal_eval(written) if written.startswith(("[", '"', "'")) else written
            return shlex.split(value) if isinstance(value, str) else [str(item) for item in value]
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return []

    return words("addopts"), words("testpaths")


def _collected(
    repo: Repo, roots: list[str], cwd: str, *, is_python: bool
) -> tuple[list[str], dict[str, Source]]:
    """The test files, and the sources of the few that may have to do with an eval."""
    tests = repo.once(TEST_FILE, lambda: list(filter(TEST_FILE.search, repo.files)))
    found = {*filter(repo.has, roots), *(file for file in tests if _is_among(file, roots))}
    files = sorted(file for file in found if file.endswith(".py") == is_python)
    hinted = (file for file in files if _has_hint(file) or repo.parsed(file, _has_hint))
    sources = ((f, source_of(repo, f)) for f in hinted if not traits.is_plug_in(repo, f))
    return files, {
        file: source
        for file, source in sources
        if source and (_is_gate_by_name(source) or _role(repo, file, source, cwd))
    }


def _is_gate_by_name(source: Source) -> bool:
    return "floorline" in source.imports or bool("mark" in source.names and source.words & _MARKS)


def _role(repo: Repo, file: str, source: Source, cwd: str) -> Role | None:
    return repo.once((role_of, file, cwd), lambda: role_of(repo, file, source, cwd))


def _is_among(file: str, paths: list[str]) -> bool:
    return any(is_under(file, path) or fnmatch.fnmatchcase(file, path) for path in paths)


def _wanted_marks(arguments: list[str]) -> list[str]:
    text = " ".join(option(arguments, "-m")[-1:] + option(arguments, "-k")[-1:])
    return (
        []
        if "not (" in text
        else re.findall(r"\w+", re.sub(r"\bnot +\w+|\b(?:and|or)\b", "", text))
    )


def _is_selected(file: str, source: Source, arguments: list[str]) -> bool:
    """`-m` and `-k` are applied to the file as a whole, so that a doubt leaves it out."""
    text = " ".join(option(arguments, "-m")[-1:] + option(arguments, "-k")[-1:])
    names = [file, *(name for name in source.names if name.startswith("test"))]

    def has(word: str) -> bool:
        by_keyword = option(arguments, "-k") and any(word in name for name in names)
        return bool(by_keyword) or ("mark" in source.names and word in source.names)

    wanted = _wanted_marks(arguments)
    unwanted = set(re.findall(r"\w+", text)) - {"not", "and", "or", *wanted}
    return not any(map(has, unwanted)) and (not wanted or any(map(has, wanted)))


def _test_file(
    call: Call, repo: Repo, file: str, source: Source, arguments: list[str]
) -> list[Harness]:
    if not _is_selected(file, source, arguments):
        return []
    if not _is_self_made(source) and (gates := floorline.from_python(call, repo, source)):
        return gates
    role = _role(repo, file, source, call.cwd)
    if role is None and "mark" in source.names:
        role = _by_name(*source.names.intersection(_wanted_marks(arguments)))
    if role is not Role.EVAL:
        return [Harness(role, evidence=[Evidence(file, 1, "the test")])] if role else []
    harness = Harness(role, Floors.UNKNOWN, f"no assertion in {file} could be tied to a score")
    harness.has_data = bool(source.data_files)
    harness.sidecar = traits.sidecar_in(repo, source.data_files)
    line = source.gate_line or source.answer_line or int("assert_test" in source.names)
    if line:
        traits.held_to_limits(harness, repo, Place(file, line), source.data_files)
    traits.needs_key(harness, call, source, Place(file, 0))
    if judged := next(filter(_JUDGED.search, sorted(source.names)), None):
        harness.key = "" if "model" in source.names else f"{file} uses {judged}, a paid judge"
    if "mark" in source.names and source.names & {"skip", "skipif", "xfail"} and not harness.doubts:
        harness.doubts = (Caveat(Why.CONDITION, Place(file), "a skip or xfail mark"),)
    return [harness]


def _has_hint(text: str) -> bool:
    return bool(_HINT.search(text.lower()))


def _is_self_made(source: Source) -> bool:
    """A test that writes its own little gold set is a test of code."""
    return bool(source.names & {"tmp_path", "tmpdir", "TemporaryDirectory", "write_text", "write"})


def role_of(repo: Repo, file: str, source: Source, cwd: str = "") -> Role | None:
    modules = imported(repo, file, source, cwd)
    fixtures = source_of(repo, joined(posixpath.dirname(file), "conftest.py"))
    own, stem = source.data_files, words_of(posixpath.basename(file))
    near = own + [name for other in (*modules, fixtures) if other for name in other.data_files]
    reads_gold = _names_gold(repo, near if source.words & known.GOLD else own)
    is_of_grader = bool(stem & known.GRADERS or (source.has_examples and not reads_gold)) or (
        bool(source.words & (known.METRICS | known.GRADERS))
        and any(words_of(name) & (known.EVAL | known.GRADERS) for name in source.imports)
    )
    is_mocked = not reads_gold and source.names & {"patch", "Mock", "MagicMock"}
    uses_library = scripts.uses_framework(source) and source.names & {
        "assert_test",
        "evaluate",
        "eval",
    }
    if uses_library and ("assert_test" in source.names or not is_mocked):
        return Role.EVAL
    if _is_self_made(source):
        return Role.GRADER_TEST if is_of_grader else None
    has_cases = (
        reads_gold
        or bool(near and source.words & (known.ANSWERS | known.EVAL | known.METRICS))
        or any(name.isupper() and words_of(name) & known.CASES for name in source.names)
        or bool(
            words_of(file) & known.EVAL
            or (source.words & known.CASES and source.words & known.METRICS)
        )
    )
    if has_cases and source.gate_line and source.words & known.SCORES and not stem & known.GRADERS:
        return Role.EVAL
    if is_of_grader:
        return Role.GRADER_TEST
    if reads_gold:
        return Role.EVAL if source.answer_line else Role.GOLD_TEST
    is_placed = names_an_eval(posixpath.dirname(file)) and not own
    return _by_name(file) if is_placed else None


def _by_name(*names: str) -> Role | None:
    words = words_of(*names)
    if words & known.GRADERS:
        return Role.GRADER_TEST
    if words & (known.GOLD | {"dataset"}) and not words & known.METRICS:
        return Role.GOLD_TEST
    return Role.EVAL if names_an_eval(*names) else None


def _names_gold(repo: Repo, names: list[str]) -> bool:
    """A path is often built in pieces, so the name of one of the checkout's gold files will do."""
    files = filter(known.GOLD_FILE.search, repo.files)
    gold = repo.once(_names_gold, lambda: set(map(posixpath.basename, files)))
    return any(known.GOLD_FILE.search(name) or posixpath.basename(name) in gold for name in names)
