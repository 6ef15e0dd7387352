"""A scripted assistant with one tool. It books machines, and otherwise quotes the handbook."""

import json
import re

import rag

MACHINE = re.compile(r"laser cutter|lathe|kiln")
DAY = re.compile(r"(?:mon|tues|wednes|thurs|fri|satur|sun)day")


def reply(messages: list[dict]) -> dict:
    if messages[-1]["role"] == "tool":
        return said(f"The calendar says: {messages[-1]['content']}")
    asked = " ".join(m["content"] for m in messages if m["role"] == "user").lower()
    if "book" not in asked.split():
        return said(rag.answer(messages[-1]["content"])["answer"])
    machine, day = MACHINE.search(asked), DAY.search(asked)
    if not machine or not day:
        return said("Which day?" if machine else "Which machine?")
    arguments = json.dumps({"machine": machine[0], "day": day[0]})
    call = {"id": "1", "function": {"name": "book_slot", "arguments": arguments}}
    return {"content": "", "tool_calls": [call]}


def said(text: str) -> dict:
    return {"answer": text, "tool_calls": []}
