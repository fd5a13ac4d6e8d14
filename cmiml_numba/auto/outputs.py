"""Whether an output may be written where it is asked for."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from cmiml_numba.formats.arff.roles import files_beside
from cmiml_numba.photos.pixels.files import PHOTO_SUFFIXES
from cmiml_numba.runtime.storage import check_place, claim


def claim_output(path: Path, sources: Sequence[Path | None], contents: Sequence[str] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input.

    With ``contents``, it is a folder that gets those files, and those subfolders that have no suffix.
    Whatever passes joins the set that the command publishes at its end.
    """
    # Resolved, since a writer takes absent/../a.csv for a.csv.
    if path.resolve().exists() and path.resolve().is_dir() != bool(contents):
        raise ValueError(
            f"{path} is a {'file' if contents else 'folder'}: choose another name for the output"
        )
    inputs = [source for source in sources if source and source.exists()]
    inputs += [xml for source in inputs if source.suffix.lower() == ".arff" for xml in files_beside(source)]
    for written, source in product([path / name for name in contents] or [path], inputs):
        real = written.resolve()
        if real.exists() and any(map(real.samefile, [source, *source.resolve().parents])):
            verb = "holds" if real.is_dir() else "is also"
            raise ValueError(f"{written} {verb} an input: choose another name for the output")
        like_photos = written.name in ("masks", "pictures") or written.suffix.lower() in PHOTO_SUFFIXES
        if like_photos and real.is_relative_to(source.resolve()):
            raise ValueError(f"{written} lies inside {source}, where it would be mixed with the photos")
    for written in (path / name for name in contents):
        if written.resolve().exists() and written.resolve().is_dir() == bool(written.suffix):
            kind = "file" if not written.suffix else "folder"
            raise ValueError(f"{written} is a {kind}: move it, or choose another name for the output")
    for written in [path / name for name in contents] or [path]:
        check_place(written)
        for below in written.glob("**/") if written.is_dir() else ():
            check_place(below)
        claim(written)
