"""How a change in a metric is written."""


def signed(delta: float) -> str:
    return f"{delta:+.4f}" if abs(delta) >= 5e-5 else f"{delta:+.0e}"
