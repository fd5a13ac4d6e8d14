"""Regions that people drew in QuPath, as answers about the patches within them."""

import json
import re
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from skimage.measure import points_in_poly

from cmiml_numba.data.names import match_names
from cmiml_numba.data.tag_table import TagTable
from cmiml_numba.models.answers import meaning_of_yes
from cmiml_numba.runtime.messages import listed
from cmiml_numba.slides.heat_maps import patch_side
from cmiml_numba.tables.decisions import Decision

# An outline may take in some glass. If less of a file's regions lies on patches, it is in other units.
_LEAST_ON_PATCHES = 0.25


def read_regions(folder: Path, slides: Any) -> list[Decision]:
    """An answer for each patch whose centre lies in a region of its slide's file. A no wins over a yes."""
    files = sorted(folder.glob("[!.]*.*json"))
    # An empty folder withdraws the regions that it once held.
    if not files and not (folder.is_dir() and not any(folder.glob("[!.]*"))):
        raise ValueError(f"{folder} is no folder with regions in files such as SLIDE.geojson")
    decisions = []
    for file in files:
        # QuPath's name for a slide ends in its scan's suffix.
        ids = [stem for stem in (file.stem, Path(file.stem).stem) if stem in slides.bag_ids]
        try:
            if not ids:
                raise ValueError(f"there is no slide {file.stem!r} with tags")
            answers = _answers_in(file, slides, slides.bag_ids.index(ids[0]))
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise ValueError(f"{file}: it holds no annotations as QuPath exports them") from error
        except json.JSONDecodeError as error:
            raise ValueError(f"{file}, line {error.lineno}: this is damaged, or no JSON") from error
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from error
        origin = str(file), "", file.stat().st_mtime, str(folder.resolve())
        decisions += [
            Decision(ids[0], tag, None, present, *origin, position=patch)
            for (tag, patch), present in answers.items()
        ]
    return decisions


def _answers_in(file: Path, slides: Any, row: int) -> dict[tuple[str, int], bool]:
    """By tag and patch."""
    if (corners := slides.bags.coordinates(row)) is None or slides.bags.files[row].unit():
        raise ValueError("its slide's patches have no coordinates in pixels, which are QuPath's units")
    side = slides.bags.files[row].patch_size() or patch_side(corners)
    content = json.loads(file.read_bytes())
    answers: dict[tuple[str, int], bool] = {}
    area = n_inside = 0
    for feature in content if isinstance(content, list) else content.get("features", [content]):
        kind, rings = feature["geometry"]["type"], feature["geometry"]["coordinates"]
        if kind not in ("Polygon", "MultiPolygon"):
            raise ValueError(f"a {kind} encloses no patch: export only areas")
        name = ((feature["properties"] or {}).get("classification") or {}).get("name", "")
        meaning = _meaning(name, slides.tags)
        for outer, *holes in [rings] if kind == "Polygon" else rings:
            is_inside = points_in_poly(corners + side / 2, outer)
            for hole in holes:
                is_inside &= ~points_in_poly(corners + side / 2, hole)
            area += _area(outer) - sum(map(_area, holes))
            n_inside += is_inside.sum()
            for patch, tag in product(np.flatnonzero(is_inside).tolist(), meaning):
                answers[tag, patch] = meaning[tag] and answers.get((tag, patch), True)
    if n_inside * side**2 < _LEAST_ON_PATCHES * area:
        span = f"{corners.min(axis=0).tolist()} to {(corners.max(axis=0) + side).tolist()}"
        raise ValueError(f"its regions hardly lie on the patches, which run from {span}: use the same units")
    return answers


def _meaning(name: str, tags: TagTable) -> dict[str, bool]:
    """What a region of this class says of each tag."""
    names = tags.label_names
    for spellings in (names, [full.rpartition("=")[2] for full in names]):
        tag, denied = match_names([name, re.sub("(?i)^not ", "", name)], spellings)
        if tag is not None:
            return meaning_of_yes(names[tag], tags)
        if denied is not None:
            return {names[denied]: False}
    found = f"the class {name!r}" if name else "no class"
    raise ValueError(f"a region has {found}: use one of {listed(names)}, or such as 'not {names[-1]}'")


def _area(ring: Any) -> Any:
    x, y = np.array(ring, dtype=float).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
