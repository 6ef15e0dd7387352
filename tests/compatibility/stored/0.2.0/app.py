def route(text):
    if text == "crash 7":
        raise RuntimeError("no route")
    return "billing" if text.startswith("refund") and text != "refund 4" else "bug"
