"""Time and peak memory of ``cmiml correct`` on a table of 200,000 documents with 2000 tags."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

import numpy as np
from measure import in_new_process, peak_gigabytes

import cmiml_numba as cm

N_ROWS, N_TAGS, N_DECISIONS = 200_000, 2000, 2000


def measure(folder: Path) -> str:
    start = time.perf_counter()
    changes = cm.correct_tags(folder / "t.csv", decisions=folder / "d.csv", out=folder / "o.csv")
    return (
        f"{len(changes)} cells changed in {time.perf_counter() - start:.0f} s, peak {peak_gigabytes():.2f} GB"
    )


if __name__ == "__main__":
    tags = np.random.default_rng(0).integers(N_TAGS, size=(N_ROWS, 3))
    rows = (f"d{row},Some text.,{';'.join(f'tag{tag}' for tag in own)}\n" for row, own in enumerate(tags))
    decisions = (f"d{row},tag{row % N_TAGS},yes\n" for row in range(N_DECISIONS))
    with tempfile.TemporaryDirectory() as place:
        Path(place, "t.csv").write_text("id,text,tags\n" + "".join(rows))
        Path(place, "d.csv").write_text("bag_id,label,present\n" + "".join(decisions))
        print(in_new_process(measure, Path(place)))
