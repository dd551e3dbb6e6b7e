"""A Green Button file as a list of resources. It is an Atom feed, whose entries refer to each other by links."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from meterlens.problems import InputError

_KINDS = ("UsagePoint", "MeterReading", "ReadingType", "LocalTimeParameters", "IntervalBlock")
# Edited by hand, estimated from a reference day or by interpolation, and projected.
_ESTIMATED_QUALITIES = {"7", "8", "9", "12"}
READING_FIELDS = ("start_s", "duration_s", "value", "estimated")


@dataclass
class Resource:
    own: str = ""  # its links
    up: str = ""
    related: set[str] = field(default_factory=set)
    values: dict[str, str] = field(default_factory=dict)
    readings: array = field(default_factory=lambda: array("d"))  # READING_FIELDS of each in turn; NaN where absent


def resources_of(stream: BinaryIO, name: str) -> dict[str, list[Resource]]:
    """By kind, in the order of the file. Elements are let go of as they are read."""
    found: dict[str, list[Resource]] = defaultdict(list)
    entry: list[Resource] = []
    readings = array("d")
    try:
        for _, element in iterparse(stream):
            tag = element.tag = element.tag.rpartition("}")[2]
            if tag == "IntervalReading":
                readings.extend(_reading(element))
                element.clear()
            elif tag in _KINDS:
                values = {child.tag: (child.text or "").strip() for child in element.iter()}
                entry.append(Resource(values=values, readings=readings))
                found[tag].append(entry[-1])
                readings = array("d")
                element.clear()
            elif tag == "entry":
                _link(entry, element)
                entry = []
                element.clear()
    except DefusedXmlException:
        raise InputError(f"{name}: it declares XML entities, which Green Button never needs and are refused.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name}: it is not well-formed XML ({error}). Download it again.") from None
    return found


def _reading(element: Element) -> tuple[float, float, float, float]:
    period = element.find("timePeriod")
    start, duration = (None, None) if period is None else (period.findtext("start"), period.findtext("duration"))
    estimated = any((quality.text or "").strip() in _ESTIMATED_QUALITIES for quality in element.iter("quality"))
    return number(start), number(duration), number(element.findtext("value")), estimated


def number(text: str | None) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        return float("nan")


def _link(resources: list[Resource], entry: Element) -> None:
    for link in entry.iterfind("link"):
        relation, target = link.get("rel"), link.get("href", "").strip().rstrip("/")
        for resource in resources:
            if relation == "self":
                resource.own = target
            elif relation == "up":
                resource.up = target
            elif relation == "related":
                resource.related.add(target)


class Links:
    """Finds the resource of one kind that goes with another resource."""

    def __init__(self, candidates: list[Resource]) -> None:
        # Many utilities get the links wrong, which is harmless when there is nothing to choose between.
        alike = all((one.own, one.values) == (candidates[0].own, candidates[0].values) for one in candidates)
        self._only = candidates[0] if candidates and alike else None
        self._by_own = {one.own: one for one in candidates if one.own}
        self._by_related = {target: one for one in candidates for target in one.related}

    def parent_of(self, child: Resource | None) -> Resource | None:
        """The one that lists the child's collection, or whose address the child's continues."""
        if child is None:
            return self._only
        for target in (child.up, child.own):
            if target in self._by_related:
                return self._by_related[target]
        address = child.own or child.up
        while address := address.rpartition("/")[0]:
            if address in self._by_own:
                return self._by_own[address]
        return self._only

    def named_by(self, owner: Resource | None) -> Resource | None:
        named = [self._by_own[target] for target in sorted(owner.related if owner else ()) if target in self._by_own]
        return named[0] if named else self._only
