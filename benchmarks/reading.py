"""The CPU time of the readers: ARFF against SciPy's, and each table and file of tags at two sizes."""

from __future__ import annotations

import argparse
import json
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff

from cmiml_numba.formats.files import read_dataset
from cmiml_numba.photos.reading.photos import read_photos
from cmiml_numba.text.table import read_documents

PARTS = ("arff", "coco", "tables")
N_INSTANCES, N_FEATURES, N_LABELS = 9, 15, 5
BYTES_A_VALUE = 9.7
N_CATEGORIES, N_OBJECTS, N_POINTS = 80, 7, 24  # about COCO's, for a photo and for an outline


def write_sample(path: Path, megabytes: float) -> None:
    """Bags shaped like Scene's, in the plain spelling that SciPy can read."""
    random = np.random.default_rng(0)
    n_bags = round(megabytes * 1e6 / (N_INSTANCES * N_FEATURES * BYTES_A_VALUE))
    lines = [
        "@relation sample",
        f"@attribute id {{{','.join(f'b{k}' for k in range(n_bags))}}}",
        "@attribute bag relational",
        *(f"@attribute f{k} numeric" for k in range(N_FEATURES)),
        "@end bag",
        *(f"@attribute label{k} {{0,1}}" for k in range(N_LABELS)),
        "@data",
    ]
    for k, bag in enumerate(random.normal(size=(n_bags, N_INSTANCES, N_FEATURES))):
        instances = "\\n".join(",".join(f"{value:.6f}" for value in row) for row in bag)
        lines.append(f'b{k},"{instances}",' + ",".join(map(str, random.integers(2, size=N_LABELS))))
    path.write_text("\n".join(lines) + "\n")


def cpu_seconds(work: Callable[[], object], repeats: int, number: int = 1) -> float:
    with warnings.catch_warnings(action="ignore"):
        times = timeit.repeat(work, "gc.enable()", timer=time.process_time, number=number, repeat=repeats)
    return min(times) / number


def arff_times(folder: Path, sizes: list[float], repeats: int) -> pd.DataFrame:
    rows, path = [], folder / "sample.arff"
    for megabytes in sizes:
        write_sample(path, megabytes)
        expected = np.concatenate(arff.loadarff(path)[0]["bag"]).tolist()
        np.testing.assert_array_equal(read_dataset(path).bags.instances, expected)
        ours, theirs = (cpu_seconds(partial(read, path), repeats) for read in (read_dataset, arff.loadarff))
        rows.append((path.stat().st_size / 1e6, ours, theirs, theirs / ours))
    return pd.DataFrame(rows, columns=["megabytes", "cpu_seconds", "scipy_cpu_seconds", "speed_up"])


def write_coco(folder: Path, n_photos: int) -> np.ndarray:
    """Empty photos and their instances.json. Returns (n_photos, N_OBJECTS) the category of each object."""
    random = np.random.default_rng(0)
    objects = random.integers(N_CATEGORIES, size=(n_photos, N_OBJECTS))
    outline = random.uniform(0, 640, 2 * N_POINTS).round(2).tolist()
    (folder / "photos").mkdir(parents=True)
    for photo in range(n_photos):
        (folder / f"photos/{photo:012}.jpg").touch()
    shape = {"segmentation": [outline], "area": 702.1, "iscrowd": 0, "bbox": outline[:4]}
    content = {
        "images": [{"id": k, "file_name": f"{k:012}.jpg", "width": 640} for k in range(n_photos)],
        "annotations": [
            {**shape, "id": k, "image_id": k // N_OBJECTS, "category_id": category}
            for k, category in enumerate(objects.ravel().tolist())
        ],
        "categories": [{"id": k, "name": f"thing{k:02}"} for k in range(N_CATEGORIES)],
    }
    (folder / "instances.json").write_text(json.dumps(content))
    return objects


def coco_time(folder: Path, n_photos: int) -> pd.DataFrame:
    objects = write_coco(folder, n_photos)
    start = time.process_time()
    photos = read_photos(folder / "photos", folder / "instances.json", min_count=0)
    seconds = time.process_time() - start
    np.testing.assert_array_equal(photos.labels, np.eye(N_CATEGORIES, dtype=bool)[objects].any(axis=1))
    megabytes = (folder / "instances.json").stat().st_size / 1e6
    return pd.DataFrame({"photos": [n_photos], "megabytes": megabytes, "cpu_seconds": seconds})


def write_tables(folder: Path, n_rows: int) -> dict[str, Callable[[], object]]:
    """Each kind of table with this many rows, and the call that reads it."""
    random = np.random.default_rng(0)
    ids = [f"p{k}" for k in range(n_rows)]
    (folder / "photos").mkdir(parents=True)
    for name in ids:
        (folder / f"photos/{name}.jpg").touch()
    marks = pd.DataFrame(random.choice([1, 0, -1, np.nan], (n_rows, N_LABELS)), ids).add_prefix("tag_")
    marks.to_csv(folder / "marks.csv", index_label="photo")
    lists = [[f"t{k}" for k in row] for row in random.integers(N_CATEGORIES, size=(n_rows, 3))]
    listed = pd.DataFrame({"id": ids, "tags": list(map(";".join, lists))})
    listed.to_csv(folder / "lists.csv", index=False)
    listed.assign(text="Late again. Kind crew.").to_csv(folder / "documents.csv", index=False)
    pairs = {"ImageID": ids, "LabelName": [tags[0] for tags in lists], "Confidence": np.arange(n_rows) % 2}
    pd.DataFrame(pairs).to_csv(folder / "open_images.csv", index=False)
    choices = [json.dumps({"choices": tags}) for tags in lists]
    export = pd.DataFrame({"annotation_id": range(n_rows), "annotator": 1, "choice": choices, "image": ids})
    export.to_csv(folder / "label_studio.csv", index=False)
    instances = pd.DataFrame(random.normal(size=(n_rows, N_FEATURES)), ids).add_prefix("f").rename_axis("bag")
    instances.to_csv(folder / "joined.csv")
    instances = instances.assign(cat=np.arange(n_rows) % 2)
    instances.to_csv(folder / "instances.csv")
    instances.to_parquet(folder / "instances.parquet")
    instances.iloc[:, -3:].to_excel(folder / "instances.xlsx")
    tags = ("marks.csv", "lists.csv", "open_images.csv", "label_studio.csv")
    return {
        **{name: partial(read_photos, folder / "photos", folder / name) for name in tags},
        **{path.name: partial(read_dataset, path) for path in sorted(folder.glob("instances.*"))},
        "joined.csv": partial(read_dataset, folder / "joined.csv", folder / "lists.csv"),
        "documents.csv": partial(read_documents, folder / "documents.csv"),
    }


def table_times(folder: Path, n_rows: int, repeats: int) -> pd.DataFrame:
    small, large = (write_tables(folder / str(size), size) for size in (n_rows, 10 * n_rows))
    # Ten small reads last as long as one large, so other load on the machine weighs alike on both.
    rows = [
        (name, cpu_seconds(small[name], repeats, 10), cpu_seconds(large[name], repeats)) for name in small
    ]
    table = pd.DataFrame(rows, columns=["table", "cpu_seconds", "for_ten_times_the_rows"])
    return table.assign(ratio=table["for_ten_times_the_rows"] / table["cpu_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[4, 16], help="of the ARFF files")
    parser.add_argument("--photos", type=int, default=100_000, help="in the COCO file")
    parser.add_argument("--rows", type=int, default=5_000, help="of the smaller tables")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "arff": partial(arff_times, Path(folder), arguments.megabytes, arguments.repeats),
            "coco": partial(coco_time, Path(folder), arguments.photos),
            "tables": partial(table_times, Path(folder), arguments.rows, arguments.repeats),
        }
        for name in arguments.parts:
            print(name, parts[name]().round(2).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
