"""Targets that are reached over the network."""

from floorline.model.targets import TargetSpec, Text


class ModelSpec(TargetSpec, frozen=True):
    """Sends each input, through a prompt template, to `openai:NAME` or `anthropic:NAME`."""

    kind = "model"
    lane = "live"
    model: Text
    prompt: Text | None = None

    def files(self) -> list[str]:
        return [self.prompt] if self.prompt else []


class HttpSpec(TargetSpec, frozen=True):
    """Posts each input to a URL."""

    kind = "http"
    http: Text
