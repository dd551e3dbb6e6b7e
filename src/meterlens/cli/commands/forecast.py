from typing import Annotated, Literal

from typer import Argument, Option

from meterlens.cli.shared import command, reads_meters, reads_tables, seeded


def forecasts(
    load: Annotated[list[str], Argument(help="Files of load, or of meter readings to add up.", show_default=False)],
    weather: Annotated[str | None, Option(metavar="FILE", help="Past and forecast weather, daily or finer.")] = None,
    country: Annotated[str | None, Option(metavar="CODE", help="For holidays: CN, US, AU-VIC and so on.")] = None,
    days: Annotated[int, Option(help="How many days ahead, up to 7.")] = 1,
    method: Annotated[Literal["blend", "similar-day", "svr", "last-week"], Option(help="How to forecast.")] = "blend",
    train_from: Annotated[str | None, Option(metavar="DATE", help="Use no load before this day.")] = None,
    model: Annotated[str | None, Option(metavar="MODEL", help="Add up meters by this model's segments.")] = None,
) -> None:
    """For both commands."""


@command("forecast", forecasts, seeded, reads_tables, reads_meters)
def forecast() -> None:
    """Forecast the load of the days ahead, with an 80% band."""


@command("backtest", forecasts, seeded, reads_tables, reads_meters)
def backtest(
    from_: Annotated[str, Option("--from", metavar="DATE", help="The first day to forecast.", show_default=False)],
    to: Annotated[str, Option(metavar="DATE", help="The last day to forecast.", show_default=False)],
    issued_at: Annotated[
        str | None, Option(metavar="HH:MM", help="Forecast at this time of the day before. Default: at its end.")
    ] = None,
    refit_days: Annotated[int, Option(help="Fit anew after this many days.")] = 91,
) -> None:
    """Replay past days to measure how good the forecasts are."""
