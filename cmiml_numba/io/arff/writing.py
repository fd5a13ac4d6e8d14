"""Writing ARFF, in Weka's relational form."""

from __future__ import annotations

from pathlib import Path

from cmiml_numba.data.dataset import Dataset
from cmiml_numba.io.arff.syntax import quote

_MARKS = {0: "0", 1: "1"}


def write_arff(data: Dataset, path: Path) -> None:
    bag_name = _unused("bag", data.label_names)
    # MEKA's count of the labels at the end makes the file independent of any XML beside it.
    relation = f"{data.name}: -C {-len(data.label_names)}"
    header = [
        f"@relation {quote(relation)}",
        f"@attribute {_unused('id', data.label_names)} {{{','.join(map(quote, data.bag_ids))}}}",
        f"@attribute {bag_name} relational",
        *(f"  @attribute {quote(name)} numeric" for name in data.feature_names),
        f"@end {bag_name}",
        *(f"@attribute {quote(name)} {{0,1}}" for name in data.label_names),
        "@data",
    ]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in header)
        for bag_id, bag, labels in zip(data.bag_ids, data.bags, data.labels.tolist(), strict=True):
            instances = "\\n".join(",".join(map(repr, instance)) for instance in bag.tolist())
            file.write(
                ",".join([quote(bag_id), f'"{instances}"', *(_MARKS.get(label, "?") for label in labels)])
                + "\n"
            )


def _unused(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name
