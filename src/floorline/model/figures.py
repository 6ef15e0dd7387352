"""Numbers in messages and reports. They are rounded only here, never to be compared."""


def figure(value: float | None, apart_from: float | None = None) -> str:
    """Three decimals, or as many more as it takes to tell the value from a limit it is near."""
    if value is None:
        return "undefined"
    places = 6 if 0 < abs(value) < 0.001 else 3
    if apart_from is not None and abs(value - apart_from) > 1e-9:
        while places < 10 and f"{value:.{places}f}" == f"{apart_from:.{places}f}":
            places += 1
    return f"{value:.{places}f}"


def limit_figure(limit: float) -> str:
    """A floor or ceiling with at least three decimals, and up to six where it has them."""
    whole, _, decimals = f"{limit:.6f}".partition(".")
    return f"{whole}.{decimals.rstrip('0'):0<3}"
