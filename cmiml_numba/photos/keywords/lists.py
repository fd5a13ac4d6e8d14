"""The lists of keywords that XMP has, the tags that they stand for, and how a change of tags alters them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

from cmiml_numba.data.frames.list_cells import joining_sign
from cmiml_numba.data.names import folded_name


@dataclass(frozen=True)
class Property:
    """An XMP property that lists keywords."""

    prefix: str
    name: str
    namespace: str
    separator: str = ""  # between the levels of a hierarchy
    array: str = "Bag"


FLAT = Property("dc", "subject", "http://purl.org/dc/elements/1.1/")
LIGHTROOM = Property("lr", "hierarchicalSubject", "http://ns.adobe.com/lightroom/1.0/", "|")
DIGIKAM = Property("digiKam", "TagsList", "http://www.digikam.org/ns/1.0/", "/", "Seq")
WINDOWS = Property("MicrosoftPhoto", "LastKeywordXMP", "http://ns.microsoft.com/photo/1.0/", "/")
HIERARCHIES = (LIGHTROOM, DIGIKAM)
# Lightroom and digiKam repeat the keywords in these. They are not read, but are kept in step.
COPIES = (
    Property("lr", "weightedFlatSubject", LIGHTROOM.namespace),
    WINDOWS,
    Property("mediapro", "CatalogSets", "http://ns.iview-multimedia.com/mediapro/1.0/", "|"),
)
# Ours, which say where the keywords came from: see ``history.Origins``.
ORIGINS = tuple(
    Property("cmiml", name, "urn:cmiml-numba:xmp:1/") for name in ("Guessed", "Accepted", "Given")
)
PROPERTIES = (FLAT, *HIERARCHIES, *COPIES, *ORIGINS)

# A property that a file lacks is not a key, which differs from an empty list.
Lists = dict[Property, list[str]]
# A keyword after its parents, such as ("animal", "cat").
Branch = tuple[str, ...]


# Between the levels in the name of a tag whose leaf is in several branches, as in "Animals › crane".
WITHIN = " › "
_BETWEEN_KEYWORDS = re.compile("[,;|/+，；、]")


@dataclass(frozen=True)
class Vocabulary:
    """What only a whole collection shows of its keywords. It turns a file's lists into those that we mean."""

    ambiguous: Set[str] = frozenset()  # the keys of the leaves that are in several branches
    meanings: dict[str, list[Branch]] = field(default_factory=dict)  # of keywords that are several, or a path

    @classmethod
    def of(cls, collection: Sequence[Lists], tags: Iterable[str] = ()) -> Vocabulary:
        """``tags`` are about to be written, and may tell leaves apart of which these photos have one."""
        untangled = cls(meanings=_meanings(collection))
        ambiguous = {folded_name(leaf_of(tag)) for tag in tags if WITHIN in tag}
        for key, branches in places_of(map(untangled.read, collection)).items():
            # A branch that was only put below a new top is the same one.
            paths = ["|" + folded_name("|".join(branch)) for branch in branches]
            if not all(max(paths, key=len).endswith(path) for path in paths):
                ambiguous.add(key)
        return cls(ambiguous, untangled.meanings)

    def branch(self, levels: Branch) -> Branch:
        plain = tuple(map(leaf_of, levels))
        return tuple(
            WITHIN.join(plain[: depth + 1]) if folded_name(level) in self.ambiguous else level
            for depth, level in enumerate(plain)
        )

    def read(self, lists: Lists) -> Lists:
        if tangled := [tag for tag in lists.get(FLAT, ()) if tag in self.meanings]:
            rest = {prop: [tag for tag in lists[prop] if tag not in tangled] for prop in lists}
            lists = changed(rest, [branch for tag in tangled for branch in self.meanings[tag]], set())
        if not self.ambiguous or self.ambiguous.isdisjoint(tags_of(lists)):
            return lists
        names: dict[str, list[str]] = {}
        for level in (level for branch in branches_of(lists) for level in self.branch(branch)):
            if (key := folded_name(leaf_of(level))) in self.ambiguous:
                names.setdefault(key, []).append(level)
        read = {}
        for prop, entries in lists.items():
            if prop.separator:
                entries = [
                    prop.separator.join(self.branch(tuple(tag.split(prop.separator)))) for tag in entries
                ]
            elif prop not in ORIGINS:
                entries = [name for tag in entries for name in names.get(folded_name(tag), [tag])]
            read[prop] = list(dict.fromkeys(entries))
        return read


def as_written(lists: Lists) -> Lists:
    """With plain leaves again, as other programs know them."""
    written = dict(lists)
    for prop, entries in lists.items():
        if prop not in ORIGINS and any(WITHIN in entry for entry in entries):
            branches = (entry.split(prop.separator) if prop.separator else [entry] for entry in entries)
            written[prop] = list(
                dict.fromkeys(prop.separator.join(map(leaf_of, levels)) for levels in branches)
            )
    return written


def leaf_of(tag: str) -> str:
    return tag.rpartition(WITHIN)[2]


def _meanings(collection: Sequence[Lists]) -> dict[str, list[Branch]]:
    """Some programs store all of a photo's keywords as one, and Windows stores a path with slashes."""
    flat = {tag for lists in collection for tag in lists.get(FLAT, ())}
    known = set(map(folded_name, flat))
    paths = {path for lists in collection for path in lists.get(LIGHTROOM, ())}
    # What Lightroom's hierarchy has whole is meant so.
    flat -= {tag for path in paths for tag in (path, *path.split("|"))}
    flat = {tag for tag in flat if not _is_note(tag.split("|"))}
    tops = Counter(tag.partition("/")[0] for tag in flat if re.match(r"[^\W\d][^/:,;]+/[^/]", tag))
    in_windows = {tag for lists in collection for tag in lists.get(WINDOWS, ())}
    alone = {lists[FLAT][0] for lists in collection if len(lists.get(FLAT, ())) == 1} & flat
    sign = joining_sign(alone, within_names=False)
    meanings: dict[str, list[Branch]] = {}
    for tag in flat:
        top, parts = tag.partition("/")[0], _parts(_BETWEEN_KEYWORDS, tag)
        is_joined = len(parts) > 1 and known.issuperset(map(folded_name, parts))
        is_path = tops[top] > 1 or (tag in in_windows and folded_name(top) in known)
        if top != tag and is_path and (tag in in_windows or not is_joined):
            meanings[tag] = [_parts(re.compile("/"), tag)]
        elif is_joined or (sign and tag in alone and len(parts := _parts(sign, tag)) > 1):
            meanings[tag] = [(part,) for part in parts]
    return meanings


def _parts(sign: re.Pattern[str], tag: str) -> Branch:
    return tuple(filter(None, map(str.strip, sign.split(tag))))


def states_tags(lists: Lists) -> bool:
    """Whether the lists say which tags a photo has, even if that is none."""
    return any(prop in lists for prop in (FLAT, *HIERARCHIES))


def tags_of(lists: Lists) -> dict[str, str]:
    """Each tag's spelling by its key: the flat keywords, and every level of the hierarchies."""
    # darktable also puts each level of its own notes, such as darktable|format|jpg, in the flat list.
    notes = {level for branch in _all_branches(lists) if _is_note(branch) for level in branch}
    # Some programs put whole paths there.
    others = notes | _flat_paths(lists).keys()
    flat = [tag for tag in lists.get(FLAT, []) if tag not in others and not _is_note(tag.split("|"))]
    tags: dict[str, str] = {}
    for tag in [*flat, *(level for branch in branches_of(lists) for level in branch)]:
        tags.setdefault(folded_name(tag), tag)
    return tags


def has_only_notes(lists: Lists) -> bool:
    """darktable writes its notes on every photo that it imports, so they do not say that one has no tags."""
    return any(entries for prop, entries in lists.items() if prop not in ORIGINS) and not tags_of(lists)


def joined(first: Lists, second: Lists) -> Lists:
    return {
        prop: list(dict.fromkeys([*first.get(prop, []), *second.get(prop, [])])) for prop in first | second
    }


def branch_of_each(lists: Lists) -> dict[str, Branch]:
    """By key, each tag after its parents."""
    places = places_of([lists])
    return {key: places.get(key, [(tag,)])[0] for key, tag in tags_of(lists).items()}


def orphans(lists: Lists, removed: set[str]) -> set[str]:
    """The keys of the parents that only the ``removed`` tags brought."""
    branches = [list(map(folded_name, branch)) for branch in branches_of(lists) if branch]
    going = {key for keys in branches if keys[-1] in removed for key in keys}
    return going - {key for keys in branches if keys[-1] not in removed for key in keys}


def branches_of(lists: Lists) -> list[Branch]:
    return [branch for branch in _all_branches(lists) if not _is_note(branch)]


def places_of(collection: Iterable[Lists]) -> dict[str, list[Branch]]:
    """By key, the different branches that end in each tag that has a parent."""
    places: dict[str, dict[Branch, Branch]] = {}
    for branch in dict.fromkeys(branch for lists in collection for branch in branches_of(lists)):
        keys = tuple(map(folded_name, branch))
        for end in range(2, len(branch) + 1):
            places.setdefault(keys[end - 1], {}).setdefault(keys[:end], branch[:end])
    return {key: list(found.values()) for key, found in places.items()}


def changed(lists: Lists, added: Sequence[Branch], removed: set[str], is_new: bool = False) -> Lists:
    """The lists with these branches, and without the tags of these keys. A parent stays with its child.

    A file whose lists are new always gets a hierarchy, since Immich does not read the flat list.
    """
    lists = dict(lists)
    if added:
        lists.setdefault(FLAT, list(tags_of(lists).values()))
    placed = {folded_name(level) for branch in added for level in branch}
    staying = {folded_name(level) for branch in branches_of(lists) for level in _trimmed(branch, removed)}
    removed = removed - placed - staying
    needs_hierarchy = is_new or any(len(branch) > 1 for branch in added)
    if needs_hierarchy and FLAT in lists and not any(prop in lists for prop in HIERARCHIES):
        # A program that finds a hierarchy may ignore the flat list, so the other keywords go in too.
        lists[LIGHTROOM] = [tag for tag in lists[FLAT] if folded_name(tag) not in placed and "|" not in tag]
    shortened = {path: "|".join(_trimmed(branch, removed)) for path, branch in _flat_paths(lists).items()}
    if shortened:
        lists[FLAT] = list(dict.fromkeys(filter(None, (shortened.get(tag, tag) for tag in lists[FLAT]))))
    return lists | {
        prop: _changed_hierarchy(prop, lists, added, removed)
        if prop.separator
        else _changed_flat(entries, added, removed)
        for prop, entries in lists.items()
        if prop not in ORIGINS
    }


def _changed_flat(entries: list[str], added: Sequence[Branch], removed: set[str]) -> list[str]:
    kept = [tag for tag in entries if folded_name(tag) not in removed]
    present = set(map(folded_name, kept))
    new = {folded_name(level): level for branch in added for level in branch}
    return kept + [tag for key, tag in new.items() if key not in present]


def _changed_hierarchy(prop: Property, lists: Lists, added: Sequence[Branch], removed: set[str]) -> list[str]:
    kept: list[str] = []
    present: set[Branch] = set()
    new = list(added)

    def keep(entry: str, branch: Branch) -> None:
        kept.append(entry)
        present.update(tuple(map(folded_name, branch[:end])) for end in range(len(branch) + 1))

    for entry, branch in zip(lists[prop], _branches(prop, lists), strict=True):
        if _is_note(branch) or (rest := _trimmed(branch, removed)) == branch:
            keep(entry, branch)
        else:
            new.append(rest)
    for branch in sorted(filter(None, new), key=len, reverse=True):
        # Other programs would split a name that holds the separator, so it is in the flat list only.
        fits = not any(prop.separator in level for level in branch)
        if fits and tuple(map(folded_name, branch)) not in present:
            keep(prop.separator.join(branch), branch)
    return kept


def _flat_paths(lists: Lists) -> dict[str, Branch]:
    """The entries of the flat list that spell out a branch of the hierarchies."""
    with_bars = [tag for tag in lists.get(FLAT, []) if "|" in tag]
    branches = branches_of(lists) if with_bars else []
    paths = {"|".join(branch[:end]): branch[:end] for branch in branches for end in range(2, len(branch) + 1)}
    return {tag: paths[tag] for tag in with_bars if tag in paths}


def _trimmed(branch: Branch, removed: set[str]) -> Branch:
    while branch and folded_name(branch[-1]) in removed:
        branch = branch[:-1]
    return branch


def _is_note(levels: Sequence[str]) -> bool:
    return len(levels) > 1 and levels[0] == "darktable"


def _all_branches(lists: Lists) -> list[Branch]:
    return [branch for prop in HIERARCHIES if prop in lists for branch in _branches(prop, lists)]


def _branches(prop: Property, lists: Lists) -> Iterator[Branch]:
    # A slash is also part of names such as AC/DC, which the flat list has whole.
    whole = {tag for tag in lists.get(FLAT, []) if "/" in tag} if prop.separator == "/" else set()
    for entry in lists[prop]:
        levels = entry.split(prop.separator)
        if leaf := max((tag for tag in whole if f"/{entry}".endswith(f"/{tag}")), key=len, default=""):
            levels = [*entry.removesuffix(leaf).split("/"), leaf]
        yield tuple(level for level in levels if level.strip())
