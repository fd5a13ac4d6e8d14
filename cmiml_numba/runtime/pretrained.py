"""Loading a Hugging Face model by name or from a folder: safetensors only, and none of its own code."""

from __future__ import annotations

import json
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cmiml_numba.runtime.extras import needing
from cmiml_numba.runtime.model_source import ModelSource, first_line
from cmiml_numba.runtime.progress import is_quiet

WEIGHT_FILES = ("config.json", "model*.safetensors", "model.safetensors.index.json")


@contextmanager
def loading(model: ModelSource) -> Iterator[None]:
    """Load within this block. Only a download shows a progress bar, and any failure becomes one line."""
    with needing("deep", model.role.purpose):
        import torch  # noqa: F401  transformers imports without it, and fails later.
        from huggingface_hub import utils as hub
        from transformers.utils import logging
    # transformers shows its own bar regardless of ``verbose``. Its switch is global, and sets the Hub's too.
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
        raise model.role.failure(model.location, error) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            _switch(logging.enable_progress_bar)
        _switch(hub.enable_progress_bars if had_download_bars else hub.disable_progress_bars)
    model.check_unchanged()


def load_config(model: ModelSource) -> Any:
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(model.location, revision=model.commit, trust_remote_code=False)
    config.return_dict = True
    return config


def load_weights(model: ModelSource, config: Any, dtype: str = "float32") -> Any:
    """The network on the CPU."""
    import torch
    from transformers import AutoModel

    # Without a commit, transformers would take missing safetensors from an unmerged pull request.
    network, report = AutoModel.from_pretrained(
        model.location,
        revision=model.commit,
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


def load_json(model: ModelSource, name: str) -> dict[str, Any]:
    """One of the model's files; empty if it has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    path: Any = Path(model.location, name)
    if model.commit:
        try:
            path = try_to_load_from_cache(model.location, name, revision=model.commit) or hf_hub_download(
                model.location, name, revision=model.commit
            )
        except LocalEntryNotFoundError as error:
            raise OSError(f"its {name} is not on this machine, and the Hub cannot be reached") from error
        except EntryNotFoundError:
            return {}
    # For a file that it knows to be absent, the Hub's client gives a marker.
    exists = isinstance(path, str | Path) and Path(path).is_file()
    return dict(json.loads(Path(path).read_bytes())) if exists else {}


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
