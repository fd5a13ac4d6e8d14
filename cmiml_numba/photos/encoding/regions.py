"""The transformer from photos to bags of regions."""

from __future__ import annotations

import os
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from cmiml_numba.data.bags import Bags
from cmiml_numba.data.dataset import Dataset, PhotoOrigin
from cmiml_numba.data.labels import column_names, is_frame
from cmiml_numba.data.near_duplicates import named_groups
from cmiml_numba.data.validation import check_choice, check_count
from cmiml_numba.photos.collection import Photos, check_photo_rows, listed_photos
from cmiml_numba.photos.encoding import photo_tasks
from cmiml_numba.photos.encoding.descriptors import FEATURES, Descriptor, Words, learn_codebook
from cmiml_numba.photos.encoding.network import DTYPES, Backbone
from cmiml_numba.photos.encoding.photo_tasks import Numbered, Settings, Task
from cmiml_numba.photos.encoding.segmentation import SEGMENTATIONS
from cmiml_numba.photos.encoding.signatures import photo_bursts
from cmiml_numba.photos.keywords.reading import known_tags
from cmiml_numba.photos.pixels.files import is_path
from cmiml_numba.photos.pixels.reading import split_pair
from cmiml_numba.runtime.cache import FeatureCache, digest
from cmiml_numba.runtime.messages import listed
from cmiml_numba.runtime.progress import progress
from cmiml_numba.runtime.threads import thread_count
from cmiml_numba.state.estimator import StoredEstimator
from cmiml_numba.state.fields import Alias, StoredAs

# The segmentation and the number of regions that "auto" stands for.
AUTO, AUTO_FOR_DINOV2 = ("ncut", 10), ("patches", 32)
# Codebooks are learned from this many local descriptors, taken from at most this many photos.
CODEBOOK_SAMPLES, CODEBOOK_PHOTOS = 30_000, 150


@dataclass(frozen=True, eq=False)
class RegionRecipe:
    """All that decides a photo's bag."""

    features: str
    segmentation: str
    n_regions: int
    max_side: int | None
    backbone: str
    codebooks: dict[str, np.ndarray] = field(default_factory=dict)  # by vocabulary, once fitted
    n_patch_features: int | None = None  # for "dinov2", once fitted
    backbone_version: str | None = None  # once fitted with it; release 0.1.0 recorded none
    backbone_dtype: str = "float32"
    # Release 0.1.0 normalised photos by ImageNet's means and deviations for every backbone.
    uses_model_statistics: Annotated[bool, StoredAs("own_statistics")] = True

    def descriptors(self) -> list[Descriptor]:
        """The blocks of a region's features, each with its codebook."""
        return [
            replace(block, codebook=self.codebooks[block.name]) if isinstance(block, Words) else block
            for block in FEATURES[self.features]
        ]

    def cuts_on_patches(self, numbered: Numbered) -> bool:
        """Whether cutting these photos needs the backbone."""
        return self.segmentation == "patches" and any(split_pair(entry)[1] is None for _, entry in numbered)


class PhotoRegions(TransformerMixin, StoredEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Cut photos into regions and describe each region, so that a photo becomes a bag.

    A photo is a path, a Pillow image, an array (h, w) or (h, w, channels), or a tuple ``(photo, mask)``,
    whose mask takes the place of the segmentation.

    A mask is an (h, w) array of whole numbers, the path of an image, or a
    picklable callable of no arguments that returns either. Each id of 0 or more is one region, in rising
    order. A negative id, or a transparent pixel in a file, is no region.

    Parameters
    ----------
    features : "words", "sift", "histograms" or "dinov2"
        300 dense SIFT words and 100 colour words; the SIFT words alone; or 16 gradient and 32 colour bins.
        Each block is a histogram that sums to 1. "dinov2" is the mean of the backbone's patch features
        over the region, and needs the ``deep`` extra.
    segmentation : "auto", "ncut", "slic", "grid" or "patches"
        "patches" groups superpixels by the backbone's features. "auto" is that for "dinov2", else "ncut".
    n_regions : int or "auto"
        Regions a photo. "slic" only comes near it, and a tiny photo may have fewer. "auto" is 32 for
        "dinov2", else 10.
    max_side : int or None
        Longer photos are scaled down to this before they are cut and described.
    backbone : str or path
        A DINOv2 model: its name on the Hugging Face Hub, or a folder with its configuration and safetensors.
    backbone_dtype : "float32" or "bfloat16"
        The numbers that the backbone computes in. "bfloat16" changes the features slightly. It is faster on a
        device that has it, and on others several times slower, with a warning.
    device : str
        Where torch runs the backbone, such as "cpu" or "cuda".
    batch_size : int
        Photos that go through the backbone at once. The result depends on it only by rounding.
    random_state : int, RandomState or None
        Seeds the codebooks. The regions do not depend on it.
    n_jobs : int or None
        Photos worked on at once; None means one a core. The result does not depend on it.
        The backbone uses torch's own threads.
    verbose : int
        Above 0, show progress on stderr.

    Attributes
    ----------
    features_ : str
        The kind of features that was fitted.
    sift_word_codebook_, colour_word_codebook_ : (at most 300, 128) and (at most 100, 3) arrays
        Present where the features use them.
    n_patch_features_ : int
        The backbone's width. Present for "dinov2".

    Examples
    --------
    >>> import numpy as np
    >>> import cmiml_numba as cm
    >>> photos = [np.random.default_rng(seed).random((24, 32, 3)) for seed in range(2)]
    >>> cm.PhotoRegions("histograms", segmentation="grid", n_regions=4).fit_transform(photos)
    Bags(2 bags, 8 instances, 48 features)

    See Also
    --------
    PhotoTagger : Tags photos from a network's patches, and needs no regions.

    References
    ----------
    Achanta and others, "SLIC Superpixels Compared to State-of-the-Art Superpixel Methods", IEEE TPAMI 2012.

    Shi and Malik, "Normalized Cuts and Image Segmentation", IEEE TPAMI 2000.

    Oquab and others, "DINOv2: Learning Robust Visual Features without Supervision", TMLR 2024.
    """

    recipe_: RegionRecipe
    features_ = Alias("recipe_.features")

    def __init__(
        self,
        features: str = "words",
        *,
        segmentation: str = "auto",
        n_regions: int | str = "auto",
        max_side: int | None = 320,
        backbone: str | os.PathLike[str] = "facebook/dinov2-small",
        backbone_dtype: str = "auto",
        device: str = "cpu",
        batch_size: int = 4,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.features = features
        self.segmentation = segmentation
        self.n_regions = n_regions
        self.max_side = max_side
        self.backbone = backbone
        self.backbone_dtype = backbone_dtype
        self.device = device
        self.batch_size = batch_size
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def sift_word_codebook_(self) -> np.ndarray:
        """(at most 300, 128) the SIFT words."""
        return self._present(self.recipe_.codebooks.get("sift_word"))

    @property
    def colour_word_codebook_(self) -> np.ndarray:
        """(at most 100, 3) the colour words."""
        return self._present(self.recipe_.codebooks.get("colour_word"))

    @property
    def n_patch_features_(self) -> int:
        """The backbone's width."""
        return self._present(self.recipe_.n_patch_features)

    @property
    def learns_codebooks(self) -> bool:
        """Whether the features depend on the photos that ``fit`` is given."""
        return any(isinstance(block, Words) for block in FEATURES[self._recipe().features])

    def fit(self, photos: Iterable[Any], Y: Any = None) -> PhotoRegions:
        """Learn the codebooks, or the backbone's width. No photo is cut.

        Parameters
        ----------
        photos : Photos or list
            Paths, arrays (h, w) or (h, w, channels), or tuples ``(photo, mask)``.
        Y : array or DataFrame, optional
            The tags that a ``Pipeline`` passes. Only the order of a frame's rows is checked.

        Returns
        -------
        self
        """
        recipe, entries = self._unfitted_recipe(), listed_photos(photos)
        _check_tags(photos, entries, Y)
        if recipe.features == "dinov2" or recipe.cuts_on_patches(list(enumerate(entries))):
            recipe = replace(recipe, backbone_version=self._backbone(recipe).source.version)
        if recipe.features == "dinov2":
            [whole] = self._map(recipe, None, photo_tasks.whole_photo, [(0, entries[0])], deep=True)
            recipe = replace(recipe, n_patch_features=len(whole) // 2)
        if vocabularies := [block for block in FEATURES[recipe.features] if isinstance(block, Words)]:
            recipe = replace(recipe, codebooks=self._codebooks(recipe, entries, vocabularies))
        return self._replace_fit({"recipe_": recipe})

    def transform(self, photos: Iterable[Any]) -> Bags:
        """Cut and describe photos.

        Parameters
        ----------
        photos : Photos or list
            Paths, arrays (h, w) or (h, w, channels), or tuples ``(photo, mask)``.

        Returns
        -------
        Bags
            One bag a photo, of shape (n_regions, n_features).
        """
        check_is_fitted(self)
        return self._bags(self.recipe_, photos)

    def fit_transform(self, photos: Iterable[Any], Y: Any = None) -> Bags:
        """``fit``, then ``transform``. Each photo is cut and described once.

        Parameters
        ----------
        photos : Photos or list
            Paths, arrays (h, w) or (h, w, channels), or tuples ``(photo, mask)``.
        Y : array or DataFrame, optional
            The tags that a ``Pipeline`` passes. Only the order of a frame's rows is checked.

        Returns
        -------
        Bags
            One bag a photo, of shape (n_regions, n_features).
        """
        entries = listed_photos(photos)
        _check_tags(photos, entries, Y)
        return self.fit(entries).transform(entries)

    def dataset(self, photos: Photos) -> Dataset:
        """Turn tagged photos into labelled bags.

        Unless this transformer is fitted, a copy of it is, on these photos.

        Parameters
        ----------
        photos : Photos
            What :func:`read_photos` found.

        Returns
        -------
        Dataset
            It remembers its photos, so that :func:`compare` learns any codebook anew on each split.
        """
        if not isinstance(photos, Photos):
            raise ValueError(f"dataset takes the result of read_photos, not {type(photos).__name__}")
        fitted = copy(self) if "recipe_" in self.__dict__ else copy(self).fit(photos.paths)
        bursts = photo_bursts(photos.paths, self.n_jobs)
        return Dataset(
            fitted.transform(photos.paths),
            photos.tags,
            feature_names=fitted.get_feature_names_out(),
            # A worker process may have another working folder.
            origin=PhotoOrigin([path.absolute() for path in photos.paths], fitted.set_params(verbose=0)),
            groups=named_groups(photos.groups, bursts, photos.bag_ids),
        )

    def masks(self, photos: Iterable[Any]) -> list[np.ndarray]:
        """Say where each region lies. This needs no ``fit``.

        Parameters
        ----------
        photos : Photos or list
            Paths, arrays (h, w) or (h, w, channels), or tuples ``(photo, mask)``.

        Returns
        -------
        list of (h, w) arrays
            For each upright, full-size photo, each pixel's row in its bag, or -1.
        """
        recipe, numbered = self._recipe(), list(enumerate(listed_photos(photos)))
        deep = recipe.cuts_on_patches(numbered)
        return self._map(recipe, "masks", photo_tasks.full_size_regions, numbered, deep=deep)

    def whole_photos(self, photos: Iterable[Any]) -> np.ndarray:
        """Describe each photo as a whole, for a baseline without regions. Masks are ignored.

        Parameters
        ----------
        photos : Photos or list
            Paths, arrays (h, w) or (h, w, channels), or tuples ``(photo, mask)``.

        Returns
        -------
        (n_photos, d) array
            For "dinov2", the class token beside the mean patch feature, which needs no ``fit``. For the other
            features, the photo described as one region.
        """
        recipe, sources = self._recipe(), [split_pair(entry)[0] for entry in listed_photos(photos)]
        if recipe.features == "dinov2":
            numbered = list(enumerate(sources))
            return np.stack(self._map(recipe, "photos", photo_tasks.whole_photo, numbered, deep=True))
        check_is_fitted(self)
        return self._bags(replace(recipe, segmentation="grid", n_regions=1), sources).instances

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the bags' columns.

        Parameters
        ----------
        input_features : ignored
            Accepted as scikit-learn asks.

        Returns
        -------
        (n_features,) array of str
            Such as ``sift_word_0``.
        """
        check_is_fitted(self)
        names = [f"{block.name}_{k}" for block in self.recipe_.descriptors() for k in range(block.size)]
        names += [f"dinov2_{k}" for k in range(self.recipe_.n_patch_features or 0)]
        return np.array(names, dtype=object)

    def _summary(self) -> str:
        return "regions of DINOv2 features" if self.features_ == "dinov2" else "hand-made regions"

    def _present(self, value: Any) -> Any:
        if value is None:
            raise AttributeError(f"{self.features_!r} features have no such attribute")
        return value

    def _recipe(self) -> RegionRecipe:
        """The fitted one if there is one, so that ``masks`` and ``transform`` agree."""
        return self.__dict__.get("recipe_") or self._unfitted_recipe()

    def _unfitted_recipe(self) -> RegionRecipe:
        features = check_choice("features", self.features, FEATURES)
        segmentation, n_regions = AUTO_FOR_DINOV2 if features == "dinov2" else AUTO
        chosen = check_choice("segmentation", self.segmentation, ["auto", *SEGMENTATIONS, "patches"])
        has_backbone = is_path(self.backbone) and self.backbone
        if not has_backbone and (features == "dinov2" or chosen == "patches"):
            raise ValueError(f"backbone must be a model's name or a folder, not {self.backbone!r}")
        return RegionRecipe(
            features,
            segmentation if chosen == "auto" else chosen,
            n_regions if self.n_regions == "auto" else check_count("n_regions", self.n_regions),
            None if self.max_side is None else check_count("max_side", self.max_side),
            os.fspath(self.backbone) if has_backbone else "",
            backbone_dtype=check_choice("backbone_dtype", self.backbone_dtype, DTYPES),
        )

    def _bags(self, recipe: RegionRecipe, photos: Iterable[Any]) -> Bags:
        numbered = list(enumerate(listed_photos(photos)))
        if recipe.features == "dinov2":
            return Bags(self._map(recipe, "regions", photo_tasks.pool_patches, numbered, deep=True))
        descriptors = recipe.descriptors()
        key = digest(recipe.features, *(block.codebook for block in descriptors if isinstance(block, Words)))
        task = partial(photo_tasks.describe_regions, descriptors=descriptors, descriptors_key=key)
        return Bags(self._map(recipe, "regions", task, numbered, deep=recipe.cuts_on_patches(numbered)))

    def _codebooks(
        self, recipe: RegionRecipe, entries: list[Any], vocabularies: list[Words]
    ) -> dict[str, np.ndarray]:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        positions = np.random.default_rng(seed).permutation(len(entries))[:CODEBOOK_PHOTOS].tolist()
        chosen = [(position, entries[position]) for position in positions]

        def key(contents: Iterable[str]) -> str:
            return digest(
                "codebooks", list(contents), positions, seed, [words.name for words in vocabularies]
            )

        cache = FeatureCache.of_user()
        if found := cache.get(key(self._map(recipe, None, photo_tasks.content_key, chosen))):
            return found
        count = CODEBOOK_SAMPLES // len(chosen)
        task = partial(photo_tasks.sample_descriptors, vocabularies=vocabularies, count=count, seed=seed)
        # The keys are taken again with the samples, since a photo may have been replaced meanwhile.
        contents, samples = zip(*self._map(recipe, "codebook", task, chosen), strict=True)
        codebooks = {
            words.name: learn_codebook(np.concatenate(parts), words.size, seed)
            for words, parts in zip(vocabularies, zip(*samples, strict=True), strict=True)
        }
        cache.put(key(contents), codebooks)
        return codebooks

    def _backbone(self, recipe: RegionRecipe) -> Backbone:
        fitted = recipe.backbone, recipe.backbone_version, recipe.backbone_dtype
        return Backbone.checked(*fitted, self.device, self.batch_size, recipe.uses_model_statistics)

    def _map(
        self, recipe: RegionRecipe, title: str | None, task: Task, numbered: Numbered, *, deep: bool = False
    ) -> list[Any]:
        """``task`` of each photo, which comes with the backbone's patches if ``deep``."""
        settings = Settings(recipe.segmentation, recipe.n_regions, recipe.max_side)
        n_workers = min(thread_count(self.n_jobs), len(numbered))
        backbone = self._backbone(recipe) if deep else None
        results = photo_tasks.map_photos(task, numbered, settings, n_workers, backbone)
        return list(
            progress(results, title or "", self.verbose if title else 0, total=len(numbered), unit="photo")
        )


def _check_tags(photos: Any, entries: list[Any], Y: Any) -> None:
    """A pipeline's next step gets ``Y`` without the photos, so it could not tell which tags to withhold."""
    check_photo_rows(entries, Y)
    if is_frame(Y):
        known = known_tags(photos if isinstance(photos, Photos) else entries)
        if withheld := [name for name in column_names(Y) if name in known.withheld]:
            raise ValueError(
                f"the keywords {listed(withheld)} are for people, places or events, which a frame cannot "
                "say: give the collection's tags in its place"
            )
