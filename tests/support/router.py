"""A small ticket router with its gold set, as a user would bring them to `init`."""

TEAMS = {"refund": "billing", "parcel": "shipping", "password": "account"}
SYSTEM = f"""
TEAMS = {TEAMS!r}

def route(text):
    return next((team for word, team in TEAMS.items() if word in text), "account")
"""


def add_router(box, folder="."):
    rows = [f"t-{word}-{n},my {word} {n},{team}" for word, team in TEAMS.items() for n in range(4)]
    box.write(f"{folder}/tickets.csv", "\n".join(["Ticket ID,Message,Label", *rows, ""]))
    box.write(f"{folder}/router.py", SYSTEM)


def calibrated_router(box, folder="."):
    import floorline

    add_router(box, folder)
    floorline.init(box / folder, cases="tickets.csv", target="router:route", ci="none")
    floorline.calibrate(config=box / folder, runs=2).raise_for_verdict()


def break_router(box, folder=".", answer="account"):
    box.edit(f"{folder}/router.py", "'shipping'", repr(answer))
