"""What the tests of tag files share. They run in a folder of their own."""

import csv
import warnings
from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image

import cmiml_numba as cm

REPORTED = Path(__file__).parents[1] / "fixtures" / "reported"


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def tags_of(found):
    return {
        bag_id.removesuffix(".jpg"): list(compress(found.label_names, row == 1))
        for bag_id, row in zip(found.bag_ids, found.labels, strict=True)
    }


def heard(read, *arguments, **options):
    """The result, and all that it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = read(*arguments, **options)
    return found, "\n".join(str(warning.message) for warning in caught)


def photo_tags(names, tags, **options):
    """The tags of a folder with these photos, and the warnings."""
    for name in names:
        save(f"photos/{name}.jpg", "")
    photos, said = heard(cm.read_photos, "photos", tags, **options)
    return tags_of(photos), said


def table(header, rows, name="t.csv", delimiter=","):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header.split(","), *rows])
    return name


def photos(*names):
    for number, name in enumerate(names):
        Path("p", name).parent.mkdir(exist_ok=True, parents=True)
        Image.new("RGB", (8, 8), (9 * number, 0, 0)).save(Path("p", name))
    return "p"


def slides(*names):
    Path("s").mkdir(exist_ok=True)
    for name in names:
        np.save(f"s/{name}.npy", np.ones((2, 3)))
    return "s"


def story(number):
    return f"The bus left on day {number} of the trip. It came back late."
