"""What the `target` table of a suite can say. `floorline.runs.targets` acts on it."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import msgspec
from msgspec import Meta, Struct, field

from floorline.errors import DataError
from floorline.model.cases import Case
from floorline.model.settings import Misfit, Weaker, setting

# What the `target` table of a suite can say. `floorline.running.targets` acts on it.

Lane = Literal["offline", "live"]
Text = Annotated[str, Meta(min_length=1)]
Command = Text | Annotated[list[str], Meta(min_length=1)]
"""Text for the shell, or a list of arguments."""
OkExits = Annotated[
    tuple[int, ...],
    setting("The exit codes that are not a crash.", Weaker.WIDENED, matters="feeds"),
]
Function = Annotated[str, Meta(pattern=r"^[^:\s][^\n]*:[\w.]+$")]
Chat = Annotated[
    bool, Meta(description="The input is the list of messages so far, once for each turn.")
]
MaxSteps = Annotated[
    int, Meta(ge=1, le=1000, description="The most calls of the target in one turn's tool loop.")
]
MAX_STEPS = 20
SEED = "seed"
"""With `seeds`, `{seed}` stands for the run's own."""


class TargetSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A subclass's fields are the table's keys; the field named by `kind` selects it."""

    kind: ClassVar[str]
    lane: ClassVar[Lane] = "offline"
    runs: ClassVar[bool] = True
    """False when the outputs are only read, so that a run cannot be repeated."""
    is_remote: ClassVar[bool] = False
    """floorline itself calls it over the network, and tries again after a transient error."""
    has_workspace: ClassVar[bool] = False
    """Each attempt works in a folder of its own, which a grader may observe."""
    takes_keywords: ClassVar[bool] = False
    """It is a function that is called with the suite's `args`."""

    @property
    def case_fields(self) -> tuple[str, ...]:
        """The fields of a case that shape its output, besides the input."""
        return ("turns", "tool_results") if self.converses else ()

    @property
    def converses(self) -> bool:
        """Whether it can be sent a conversation, one call at a time."""
        return self.takes_messages

    @property
    def takes_messages(self) -> bool:
        """Whether its input is always the list of messages so far."""
        return False

    @property
    def most_steps(self) -> int:
        """How often it may be called in one turn of a tool loop."""
        return 1

    @property
    def tool_function(self) -> str | None:
        """The `module:function` that answers its tool calls."""
        return None

    @property
    def module(self) -> str:
        """The module of `floorline.runs.targets` that runs it: `name` holds a `NameTarget`."""
        return self.kind

    @property
    def answers_all(self) -> bool:
        """One call answers every case, so the cases of a run are one batch."""
        return False

    @property
    def gives_rows(self) -> bool:
        """Whether its outputs are read from the rows of a file."""
        return self.answers_all or isinstance(self, OutputsSpec)

    @property
    def takes_inputs(self) -> bool:
        """Whether floorline hands it each case's input."""
        return self.runs and not self.answers_all

    @property
    def outputs_file(self) -> str | None:
        """The file that its outputs are read from, relative to the project."""
        return None

    def files(self) -> list[str]:
        """Files that always shape the outputs, such as a prompt, relative to the project."""
        return []

    def commands(self) -> list[Command]:
        """The command lines that it runs. A project file that one names is taken to be read."""
        return []

    def with_seed(self, seed: int) -> Self:
        """For one run. A command or a template gets its seed later, as one of the `args`."""
        return self

    def takes_arg(self, name: str, value: object, templates: str) -> bool:
        """Whether one of the suite's `args` reaches it. `templates` is the text of its files."""
        lines = [*self.commands(), self.runs and self.outputs_file]
        return self.takes_keywords or f"{{{name}}}" in str(lines)

    def identity(self) -> dict[str, Any]:
        """The settings that shape the outputs. A change to one makes a recording stale."""
        settings: dict[str, Any] = msgspec.to_builtins(self)
        return settings


class ApplicationSpec(TargetSpec, frozen=True, kw_only=True):
    """A target that is the user's own program."""

    chat: Chat = False
    max_steps: MaxSteps = MAX_STEPS

    def __post_init__(self) -> None:
        _check_chat(self.chat, self.max_steps)

    @property
    def takes_messages(self) -> bool:
        return self.chat

    @property
    def most_steps(self) -> int:
        return self.max_steps


def _check_chat(chat: bool, max_steps: int) -> None:
    if max_steps != MAX_STEPS and not chat:
        raise ValueError("`max_steps` limits a tool loop, which needs chat = true")


class PythonSpec(ApplicationSpec, frozen=True):
    """Calls `module:function` on each input, outside the judging process."""

    kind = "python"
    takes_keywords = True
    python: Function


class NodeSpec(ApplicationSpec, frozen=True):
    """Calls `file:export`, a JavaScript or TypeScript function, on each input."""

    kind = "node"
    takes_keywords = True
    node: Annotated[str, Meta(pattern=r"^[^\n]+\.(?:[cm]?[jt]s|[jt]sx):[\w$.]+$")]

    @property
    def file(self) -> str:
        return self.node.rpartition(":")[0]

    def files(self) -> list[str]:
        return [self.file]


class ToolsSpec(PythonSpec, frozen=True):
    """The function that a model target's `tool_results` names. No config can name this kind."""


class CommandSpec(ApplicationSpec, frozen=True):
    """One process a case, or with `writes` one process that writes every output to a file."""

    kind = "command"
    command: Command
    writes: Text | None = None
    ok_exits: OkExits = (0,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chat and self.writes:
            raise ValueError("a command that `writes` a file gets no inputs, so it cannot `chat`")

    @property
    def module(self) -> str:
        return "harness" if self.answers_all else "command"

    @property
    def answers_all(self) -> bool:
        return self.writes is not None

    @property
    def outputs_file(self) -> str | None:
        return self.writes

    def commands(self) -> list[Command]:
        return [self.command]


class OutputsSpec(TargetSpec, frozen=True):
    """Recorded outputs: a file, or with no file the `output` field of the cases."""

    kind = "outputs"
    runs = False
    outputs: Text | None = None

    @property
    def outputs_file(self) -> str | None:
        return self.outputs


class SuiteSpec(TargetSpec, frozen=True):
    """Another suite's outputs."""

    kind = "suite"
    runs = False
    suite: Text


# The target that runs an agent in a throw-away copy of a repo, and what a case tells it.

TranscriptFormat = Literal["auto", "text", "messages", "claude-code", "codex", "otel"]


class Revision(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A git repo (a path or a URL) at a revision, or the folder `path` of it."""

    git: Text
    rev: Text
    path: Text | None = None


Workspace = Text | Revision
"""A golden repo: a folder as it stands, or a git repo at a revision."""


class AgentSpec(TargetSpec, frozen=True):
    """Runs a command in a throw-away copy of a repo and records what it did."""

    kind = "agent"
    lane = "live"
    has_workspace = True
    agent: Command
    workspace: Workspace | None = None
    follow_up: Command | None = None
    wrap: Command | None = None
    transcript: TranscriptFormat = "auto"
    ok_exits: OkExits = (0,)

    @property
    def case_fields(self) -> tuple[str, ...]:
        return ("workspace", "turns")

    def files(self) -> list[str]:
        return [self.workspace] if isinstance(self.workspace, str) else []

    def commands(self) -> list[Command]:
        return [line for line in (self.agent, self.follow_up, self.wrap) if line]


def listed_in(case: Case, field: str) -> list[Any]:
    """A field that contains a list: as one, as JSON in a table cell, or as its only item."""
    value = case.fields.get(field)
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            return msgspec.json.decode(value, type=list[str])
        except msgspec.MsgspecError:
            return [value]
    if isinstance(value, list):
        return value
    return [] if value is None or value == "" else [value]


def prompts_of(case: Case) -> list[str]:
    """What an agent is told, turn by turn: the input (or each text in it), then `turns`."""
    given = case.input
    is_turns = isinstance(given, list) and given and all(isinstance(turn, str) for turn in given)
    turns = [*(given if is_turns else [given]), *listed_in(case, "turns")]
    return [
        ""
        if turn is None
        else turn
        if isinstance(turn, str)
        else msgspec.json.encode(turn).decode()
        for turn in turns
    ]


def workspace_of(case: Case, spec: AgentSpec) -> Workspace | None:
    """The case's own golden repo, else the suite's."""
    own = case.fields.get("workspace")
    try:
        if isinstance(own, str) and own.lstrip().startswith("{"):
            return msgspec.json.decode(own, type=Revision)
        if own is None or isinstance(own, str):
            return (own or "").strip() or spec.workspace
        return msgspec.convert(own, Revision)
    except msgspec.MsgspecError as error:
        raise DataError(
            "bad-workspace",
            f'the workspace of case "{case.id}" cannot be used: {error}',
            remedy='Write a folder, or { git = "...", rev = "..." } with the revision as text.',
        ) from None


# Targets that are reached over the network.


class Provider(NamedTuple):
    """The variables with its key and its address, and others that say who answers.

    One with no `key_variable` uses its cloud's `credentials`. Each is also the name of an extra.
    """

    key_variable: str | None
    address_variable: str
    places: tuple[str, ...] = ()
    credentials: str = "`api_key_env`"

    @property
    def addressing(self) -> tuple[str, ...]:
        return (self.address_variable, *self.places)


PROVIDERS = {
    "openai": Provider("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": Provider("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "azure": Provider("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"),
    "gemini": Provider("GEMINI_API_KEY", "GEMINI_BASE_URL"),
    "bedrock": Provider(
        None,
        "BEDROCK_BASE_URL",
        ("AWS_REGION",),
        "AWS_BEARER_TOKEN_BEDROCK or your AWS credentials",
    ),
    "vertex": Provider(
        None,
        "VERTEX_BASE_URL",
        ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
        "GOOGLE_APPLICATION_CREDENTIALS or your gcloud login",
    ),
}
VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
"""`${NAME}` or `${NAME:-default}`: a value from the environment."""
ARGUMENT = re.compile(r"(?<![{$])\{(\w+)\}")
"""`{name}`: one of the suite's `args`."""
CREDENTIAL = re.compile(r"auth|key|token|secret|passw|credential|cookie|sig|^code$", re.IGNORECASE)
"""Found in the name of a header or a query parameter that grants access."""

Api = Literal["chat", "responses"]
Paths = Text | Annotated[list[Text], Meta(min_length=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]

_FILE = re.compile(r"\S+\.(?:txt|md|j2|jinja2?|prompt|tmpl|json|xml|ya?ml)", re.IGNORECASE)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_BARE_VARIABLE = re.compile(r"(?<!\S)\$([A-Z_][A-Z0-9_]*)$")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
REQUEST_FIELDS = frozenset(
    {"temperature", "top_p", "top_k", "seed", "stop", "reasoning_effort"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens", "response_format", "tool_choice"}
)
"""The usual `params`, which may also be written beside `model`, or given as `args`."""
_OURS = ("model", "messages", "input", "stream")


class Price(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """For a million tokens. Tokens read from or written to a cache default to the input price."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class RemoteSpec(TargetSpec, frozen=True, kw_only=True):
    """What model and HTTP targets share. A header's value may hold `${NAME}`."""

    is_remote = True
    headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(map(_HEADER.fullmatch, self.headers)):
            raise ValueError("a name in `headers` has a character that HTTP does not allow")
        for name, value in self.headers.items():
            if bare := _BARE_VARIABLE.search(value):
                raise ValueError(f"in the header {name}, a variable needs braces: ${{{bare[1]}}}")

    @property
    def url(self) -> str | None:
        raise NotImplementedError

    def takes_arg(self, name: str, value: object, templates: str) -> bool:
        """Placeholders are already filled in, so this also looks for the argument's value."""
        settings = msgspec.to_builtins(self)
        is_named = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", f"{settings} {templates}")
        is_filled = str(value) in str(settings)
        return bool(is_named or is_filled or self.tool_function)

    def with_args(self, args: Mapping[str, Any]) -> Self:
        """This target with each `{name}` of `args` filled in. Raises ValueError."""
        table = msgspec.to_builtins(self)
        templates = {key: table.pop(key) for key in ("body", "system") if key in table}
        if names_file(templates.get("system")):
            table["system"] = templates.pop("system")
        return msgspec.convert(filled(table, args) | templates, type(self))

    def with_seed(self, seed: int) -> Self:
        return RemoteSpec.with_args(self, {SEED: seed})

    def identity(self) -> dict[str, Any]:
        settings = super().identity()
        for key in ("headers", "price", "api_key_env", "max_bytes", "cost", "tokens"):
            settings.pop(key, None)
        for key in settings.keys() & {"http", "base_url"}:
            settings[key] = without_credentials(settings[key])
        shaping = {
            name.lower(): hashlib.sha256(value.encode()).hexdigest()[:16]
            for name, value in self.headers.items()
            if not CREDENTIAL.search(name)
        }
        return settings | {"headers": shaping} if shaping else settings


class ModelSpec(RemoteSpec, frozen=True, kw_only=True):
    """Sends each input, through a prompt template, to `openai:NAME` or another provider's model.

    `system` is a template or the name of one; `tools` and `schema` may name a JSON file.
    `api_key_env = false` is for a server that takes no key.
    """

    kind = "model"
    lane = "live"
    model: Text
    prompt: Text | None = None
    system: Text | None = None
    params: dict[str, Any] = field(default_factory=dict)
    tools: Text | list[dict[str, Any]] | None = None
    schema: Text | dict[str, Any] | None = None
    strict: bool = False
    tool_results: Function | None = None
    max_steps: MaxSteps = MAX_STEPS
    api: Api = "chat"
    base_url: Text | None = None
    api_key_env: str | bool = True
    price: Price | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        known = self.provider in PROVIDERS and self.model_name
        if not known and not ARGUMENT.search(self.model):
            raise ValueError(
                f'the model "{self.model}" must be written "openai:NAME", or with another of '
                f"{', '.join(PROVIDERS)}; "
                'for any OpenAI-compatible server use "openai:NAME" with `base_url`'
            )
        _require_json([self.params, self.tools, self.schema], "`params`, `tools` and `schema`")
        if self.api != "chat" and (
            self.sdk == "anthropic" or self.provider in ("gemini", "vertex")
        ):
            raise ValueError(
                'api = "responses" is for openai: models only, also on Azure or Bedrock'
            )
        if self.strict and not self.schema:
            raise ValueError("`strict` needs a `schema`")
        if isinstance(self.api_key_env, str) and not _NAME.fullmatch(
            ARGUMENT.sub("_", self.api_key_env)
        ):
            raise ValueError(
                "`api_key_env` must be the name of an environment variable, never the key itself"
            )
        if self.tool_results and not (self.tools or "tools" in self.params):
            raise ValueError("`tool_results` answers tool calls, but the model has no `tools`")
        for name in _OURS:
            if self.params.get(name, False) is not False:
                raise ValueError(f"`params` cannot set `{name}`: floorline does that")

    @property
    def converses(self) -> bool:
        return True

    @property
    def most_steps(self) -> int:
        return self.max_steps

    @property
    def tool_function(self) -> str | None:
        return self.tool_results

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0]

    @property
    def model_name(self) -> str:
        return self.model.partition(":")[2].strip()

    @property
    def url(self) -> str | None:
        return self.base_url

    @property
    def key_variable(self) -> str | None:
        if self.api_key_env is True:
            return PROVIDERS[self.provider].key_variable if self.provider in PROVIDERS else None
        return self.api_key_env or None

    @property
    def credential(self) -> str:
        """What to check when the provider refuses it."""
        return self.key_variable or PROVIDERS[self.provider].credentials

    @property
    def sdk(self) -> str:
        """The package that calls it. The clouds serve Claude through Anthropic's own API."""
        is_hosted = self.provider in ("bedrock", "vertex") and "claude" in self.model_name.lower()
        return "anthropic" if is_hosted or self.provider == "anthropic" else "openai"

    def with_args(self, args: Mapping[str, Any]) -> Self:
        """The model or a request field that no `{name}` asks for is a keyword argument."""
        target = super().with_args(args)
        placed = set(ARGUMENT.findall(str(msgspec.to_builtins(self))))
        spare = {name: value for name, value in args.items() if name not in placed}
        model = str(spare.get("model", target.model))
        if left := ARGUMENT.search(model):
            raise ValueError(f"the model has {left[0]}, but `args` has no {left[1]}")
        if model.partition(":")[0] not in PROVIDERS:
            model = f"{target.provider}:{model}"
        params = target.params | {name: spare[name] for name in spare if name in REQUEST_FIELDS}
        table = msgspec.to_builtins(target) | {"model": model, "params": params}
        return msgspec.convert(table, type(self))

    def files(self) -> list[str]:
        named = (self.prompt, names_file(self.system) and self.system, self.tools, self.schema)
        return [name for name in named if isinstance(name, str)]


class UserSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A model that plays the user, from each case's `goal` and `persona`."""

    model: Text
    max_turns: Annotated[
        int, Meta(ge=1, le=1000, description="The most user messages in a conversation.")
    ] = 10
    params: dict[str, Any] = field(default_factory=dict)
    api: Api = "chat"
    base_url: Text | None = None
    api_key_env: str | bool = True
    headers: dict[str, str] = field(default_factory=dict)
    price: Price | None = None

    def __post_init__(self) -> None:
        self.endpoint()

    def endpoint(self) -> ModelSpec:
        settings = msgspec.structs.asdict(self)
        del settings["max_turns"]
        return ModelSpec(**settings)

    def identity(self) -> dict[str, Any]:
        return self.endpoint().identity() | {"max_turns": self.max_turns}


class HttpSpec(RemoteSpec, frozen=True, kw_only=True):
    """Posts each input to a URL. `answer`, `cost` and `tokens` are paths into the reply.

    `event` names the events of a stream that hold the answer. `price` is per call.
    """

    kind = "http"
    http: Text
    body: Text | dict[str, Any] | list[Any] | None = None
    answer: Text | None = None
    event: Text | None = None
    cost: Paths | None = None
    tokens: Paths | None = None
    max_bytes: Annotated[int, Meta(ge=1)] = 16 * 2**20
    price: Amount | None = None
    chat: Chat = False
    max_steps: MaxSteps = MAX_STEPS

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_chat(self.chat, self.max_steps)

    @property
    def takes_messages(self) -> bool:
        return self.chat

    @property
    def most_steps(self) -> int:
        return self.max_steps

    @property
    def url(self) -> str:
        return self.http

    def takes_arg(self, name: str, value: object, templates: str) -> bool:
        return self.body is None or super().takes_arg(name, value, templates)


TARGETS: dict[str, type[TargetSpec]] = {
    spec.kind: spec
    for spec in (
        PythonSpec,
        NodeSpec,
        CommandSpec,
        OutputsSpec,
        SuiteSpec,
        HttpSpec,
        ModelSpec,
        AgentSpec,
    )
}


def with_params(table: Mapping[str, Any], under: str) -> dict[str, Any]:
    """A model's table, with the request fields written beside `model` moved into `params`."""
    params, loose = table.get("params", {}), [key for key in table if key in REQUEST_FIELDS]
    if not loose or not isinstance(params, dict):
        return dict(table)
    for key in filter(params.__contains__, loose):
        raise Misfit([under, key], "is also set in `params`", "Set it in one place, in arms too.")
    others = {key: value for key, value in table.items() if key not in loose}
    return others | {"params": params | {key: table[key] for key in loose}}


def names_file(text: object) -> bool:
    """Whether a setting that takes text or a file contains a file's name: `prompts/system.md`."""
    return isinstance(text, str) and bool(_FILE.fullmatch(text))


def _require_json(value: object, what: str) -> None:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError(f"{what} are sent as JSON, which has no dates, nan or inf") from None


def filled(value: Any, args: Mapping[str, Any]) -> Any:
    """A text that is only `{name}` takes the argument's own type."""
    if isinstance(value, dict):
        return {key: filled(item, args) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [filled(item, args) for item in value]
    if not isinstance(value, str):
        return value
    if (whole := ARGUMENT.fullmatch(value)) and whole[1] in args:
        return args[whole[1]]
    return ARGUMENT.sub(lambda match: str(args.get(match[1], match[0])), value)


def without_credentials(url: str) -> str:
    place, _, query = re.sub(r"//[^/?#]*@", "//", url).partition("?")
    kept = [pair for pair in query.split("&") if pair and not CREDENTIAL.search(pair.split("=")[0])]
    return f"{place}?{'&'.join(kept)}" if kept else place
