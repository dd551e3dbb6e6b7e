"""What the user asked of a segmentation."""

from dataclasses import dataclass, field

from meterlens.analyses.segments.model import SegmentModel
from meterlens.meters.features import FeatureSpace
from meterlens.meters.hourly import DayChoice


@dataclass(frozen=True)
class Recipe:
    ks: tuple[int, ...] | None = None  # None leaves the range to the data
    method: str = "pso-fcm"
    by: str = "customer"
    choice: DayChoice = field(default_factory=DayChoice)
    space: FeatureSpace = field(default_factory=FeatureSpace)
    previous: SegmentModel | None = None
    compare: bool = False
    seed: int = 0

    @classmethod
    def continuing(cls, previous: SegmentModel) -> "Recipe":
        space = previous.placer.space
        unfitted = FeatureSpace(space.kind, space.peak_hours, space.valley_hours)
        return cls(None, previous.method, previous.by, DayChoice(previous.days), unfitted, previous)
