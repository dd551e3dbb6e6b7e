from meterlens.cli.shared import command, seeded


@command("demo", seeded, writes_itself=True)
def demo() -> None:
    """Run every analysis on a simulated utility."""
