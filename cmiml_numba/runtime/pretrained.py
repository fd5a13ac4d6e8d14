"""Loading a Hugging Face model by name or from a folder: safetensors only, and none of its own code."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.extras import check_deep, needing
from cmiml_numba.runtime.progress import is_quiet

WEIGHT_FILES = ("config.json", "model*.safetensors", "model.safetensors.index.json")
# A Dask worker's threads share one network, and transformers cannot load two at once.
LOADING = threading.Lock()
_COMMIT, _FILES = "commit:", "files:"
_WITH_LATER_FILES = "+"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@dataclass(frozen=True)
class Role:
    """What a model is used as."""

    name: str  # such as "backbone"
    purpose: str  # what needs the extra
    files: tuple[str, ...]  # patterns of those in a folder that decide its output
    advice: str  # for when it cannot be loaded
    # Files that also decide it, but that models fitted by release 0.2.0 did not read, and must not.
    later_files: tuple[str, ...] = ()

    def failure(self, source: str, cause: object) -> OSError:
        return OSError(f"the {self.name} {source} could not be loaded ({first_line(cause)}). {self.advice}")


@dataclass(frozen=True)
class ModelSource:
    role: Role
    location: str  # a name on the Hub, or a folder's absolute path
    version: str  # the Hub's commit, or a digest of the folder's files

    @property
    def commit(self) -> str | None:
        """None for a folder."""
        return self.version.removeprefix(_COMMIT) if self.version.startswith(_COMMIT) else None

    @property
    def reads_later_files(self) -> bool:
        return _WITH_LATER_FILES in self.version

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Load within this block. Only a download shows a progress bar, and any failure becomes one line."""
        with needing("deep", self.role.purpose):
            import torch  # noqa: F401  transformers imports without it, and fails later.
            from huggingface_hub import utils as hub
            from transformers.utils import logging
        # transformers shows a bar whatever ``verbose`` says. Its switch is global, and sets the Hub's too.
        had_bars, had_download_bars = logging.is_progress_bar_enabled(), not hub.are_progress_bars_disabled()
        _switch(logging.disable_progress_bar)
        if had_download_bars and not is_quiet():
            _switch(hub.enable_progress_bars)
        # It also finds fault with parts of SigLIP's own configuration that nothing reads.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        try:
            yield
        except Exception as error:  # The hub's client, transformers and safetensors share no base class.
            raise self.role.failure(self.location, error) from error
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                _switch(logging.enable_progress_bar)
            _switch(hub.enable_progress_bars if had_download_bars else hub.disable_progress_bars)
        find_model(self.role, self.location, self.version)  # It refuses a folder that has changed meanwhile.

    def config(self, *model_types: str) -> Any:
        """With ``model_types``, a model of any other type is refused."""
        from transformers import AutoConfig

        config = AutoConfig.from_pretrained(self.location, revision=self.commit, trust_remote_code=False)
        if model_types and config.model_type not in model_types:
            raise ValueError(f"it is a {config.model_type} model")
        config.return_dict = True
        return config

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.location, revision=self.commit, trust_remote_code=False)

    def weights(self, config: Any, dtype: str = "float32", kind: str = "AutoModel") -> Any:
        """The network on the CPU. ``kind`` is its class in transformers."""
        import torch
        import transformers

        # Without a commit, transformers would take missing safetensors from an unmerged pull request.
        network, report = getattr(transformers, kind).from_pretrained(
            self.location,
            revision=self.commit,
            config=config,
            dtype=getattr(torch, dtype),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        # Only the tokens' states are used, and many text encoders are saved without their pooler.
        if any(not key.startswith("pooler.") for key in report["missing_keys"]):
            raise ValueError("some of its weights are missing")
        return network

    def json(self, name: str) -> Any:
        """One of the model's files; empty if it has no such file."""
        path = self.file(name)
        return json.loads(path.read_bytes()) if path else {}

    def file(self, name: str) -> Path | None:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        path: Any = Path(self.location, name)
        if self.commit:
            try:
                path = try_to_load_from_cache(self.location, name, revision=self.commit) or hf_hub_download(
                    self.location, name, revision=self.commit
                )
            except LocalEntryNotFoundError as error:
                raise OSError(f"its {name} is not on this machine, and the Hub cannot be reached") from error
            except EntryNotFoundError:
                return None
        # For a file that it knows to be absent, the Hub's client gives a marker.
        return Path(path) if isinstance(path, str | Path) and Path(path).is_file() else None


def find_model(role: Role, source: str, version: str | None = None) -> ModelSource:
    """The model of that name or folder as it is now, or at the ``version`` that a fit recorded."""
    if version is not None and version.startswith(_COMMIT):
        return ModelSource(role, source, version)
    folder = Path(os.path.expanduser(source))  # noqa: PTH111  Path's own raises for an unknown user.
    if folder.is_dir():
        found = _FILES + _folder_digest(folder, role.files)
        if any((folder / name).exists() for name in role.later_files) and version != found:
            found += _WITH_LATER_FILES + _folder_digest(folder, role.later_files)
        if version not in (None, found):
            raise ValueError(
                f"the {role.name} in {source} has changed since this model was fitted, so the answers "
                "would be wrong: restore its files, or fit the model again"
            )
        return ModelSource(role, str(folder.absolute()), found)
    if version is not None or not _HUB_NAME.fullmatch(source):
        raise role.failure(source, f"the folder is missing: there is no {folder.absolute()}")
    return ModelSource(role, source, _COMMIT + hub_commit(role, source))


def is_folder_version(version: str | None) -> bool:
    return version is not None and version.startswith(_FILES)


def hub_commit(role: Role, name: str) -> str:
    """That of the copy on this machine. The Hub is asked only if there is none."""
    with needing("deep", role.purpose):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    try:
        config = try_to_load_from_cache(name, "config.json")
        if not isinstance(config, str):
            check_deep(role.purpose)
            config = hf_hub_download(name, "config.json")
    except ImportError:
        raise
    except Exception as error:  # The Hub's client and its HTTP library share no base class.
        cause = f"the folder is missing, or if that is a name on the Hub: {first_line(error)}"
        raise role.failure(name, cause) from error
    return Path(config).parent.name


def first_line(problem: object) -> str:
    return str(problem).strip().partition("\n")[0].rstrip(".")


def _folder_digest(folder: Path, patterns: tuple[str, ...]) -> str:
    files = sorted({path for pattern in patterns for path in folder.glob(pattern) if path.name[0] != "."})
    states = [
        (path.resolve(), path.stat().st_size, path.stat().st_ctime_ns, path.stat().st_mtime_ns)
        for path in files
    ]
    return digest([path.name for path in files], [_file_digest(*state) for state in states])


@lru_cache(maxsize=64)
def _file_digest(path: Path, *state: int) -> str:
    """``state`` makes an edited file be read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def on_device(network: Any, device: str) -> Any:
    """The network there, ready for inference."""
    try:
        return network.to(device).eval()
    except (RuntimeError, AssertionError, ImportError) as error:  # Each kind of device fails its own way.
        raise ValueError(f"device {device!r} cannot be used: {first_line(error)}") from error


def chosen_dtype(dtype: str, device: str) -> str:
    """``dtype``; or for "auto", bfloat16 on a device that is faster in it."""
    if dtype != "auto":
        return dtype
    import torch

    # On Arm, torch's float32 products are often the faster ones, whatever instructions there are.
    is_arm = device == "cpu" and platform.machine().lower() in ("arm64", "aarch64")
    is_usable = device == "cpu" or (device.startswith("cuda") and torch.cuda.is_available())
    return "bfloat16" if is_usable and not is_arm and not lacks_bfloat16(torch.device(device)) else "float32"


def lacks_bfloat16(device: Any) -> bool:
    """Whether torch says that this device only emulates it."""
    import torch

    if device.type == "cuda":
        return bool(torch.cuda.get_device_capability(device) < (8, 0))
    if device.type != "cpu":
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return not any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
    return not getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


@contextmanager
def one_thread_a_call() -> Iterator[None]:
    """For a loaded network. Several batches side by side take a fifth less time than each on all threads."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _switch(bars: Any) -> None:
    # The Hub's client warns if the user's HF_HUB_DISABLE_PROGRESS_BARS overrules this.
    with warnings.catch_warnings(action="ignore"):
        bars()
