"""Whether the reason that a model gives for stopping means that its reply is complete."""

_WHOLE = {
    *("stop", "stop_sequence", "end_turn", "end", "eos", "eos_token"),
    *("complete", "completed", "done", "finished", "success"),
    *("tool_calls", "tool_call", "tool_use", "function_call", "refusal"),
}
_CAUSES = {
    "length": "the token limit",
    "max_tokens": "the token limit",
    "max_output_tokens": "the token limit",
    "model_length": "the context window",
    "model_context_window_exceeded": "the context window",
    "content_filter": "a content filter",
    "recitation": "a content filter",
    "content_filtered": "a content filter",
    "safety": "a content filter",
    "prohibited_content": "a content filter",
    "blocklist": "a content filter",
    "spii": "a content filter",
    "malformed_function_call": "a malformed tool call",
    "repetition": "a check for repeated text",
    "pause_turn": "a pause in the turn",
    "abort": "the server",
    "insufficient_system_resource": "the server",
}


def cut_off(reason: object, native: object = None) -> str | None:
    """Why a reply is not to be graded. Any reason counts that is not known to be good.

    `native` is what the model said before a router put it into its own words.
    """
    if fault := known_fault(reason) or known_fault(native):
        return fault
    if reason and _word(reason) not in _WHOLE:
        return (
            f"the reply ended for a reason that is not known to mean a complete answer ({reason})"
        )
    return None


def known_fault(reason: object) -> str | None:
    """For a field that may hold words of its own, so that only those known to be bad count."""
    cause = _CAUSES.get(_word(reason))
    return cause and f"the reply was cut off by {cause} ({reason})"


def _word(reason: object) -> str:
    """Gemini writes `content_filter: RECITATION`."""
    return str(reason).partition(":")[0].strip().lower().replace("-", "_")
