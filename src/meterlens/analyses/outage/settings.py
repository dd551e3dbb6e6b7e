"""How a model is trained."""

from dataclasses import dataclass
from typing import Literal

from meterlens.learn.forest.forest import Draw
from meterlens.problems import require_choice, require_range

Method = Literal["blend", "poscc"]
Outliers = Literal["impossible", "extreme"]


@dataclass(frozen=True)
class Settings:
    method: Method = "blend"
    trees: int = 300
    depth: int = 20
    smote_ratio: float = 0.2  # sensitive rows to others, after SMOTE; 0 for none
    draw: Draw = "split"
    outliers: Outliers = "impossible"
    seed: int = 0
    strata: bool = True  # without them, and without SMOTE, the forest is a plain one
    shard_rows: int = 1_000_000  # the most rows that are not sensitive in one shard, and so in one tree

    def __post_init__(self) -> None:
        require_choice("--method", self.method, ("blend", "poscc"))
        require_choice("--draw", self.draw, ("split", "tree"))
        require_choice("--outliers", self.outliers, ("impossible", "extreme"))
        require_range("--trees", self.trees, 1, 10_000)
        require_range("--depth", self.depth, 1, 100)
        require_range("--smote-ratio", self.smote_ratio, 0, 1)
