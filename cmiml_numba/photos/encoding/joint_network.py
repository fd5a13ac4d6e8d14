"""Running SigLIP, which puts photos and words in one space. It imports torch only once it is called."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cmiml_numba.runtime.pretrained import WEIGHT_FILES, ModelSource, Role, chosen_dtype, on_device

DEFAULT_JOINT_MODEL = "google/siglip-base-patch16-224"
_TOKENIZER = "tokenizer.json"
JOINT_MODEL = Role(
    "joint model",
    "SigLIP features",
    (*WEIGHT_FILES, _TOKENIZER),
    f"Put config.json, model.safetensors and {_TOKENIZER} of https://huggingface.co/{DEFAULT_JOINT_MODEL} "
    "in a folder, and give that folder as the joint model; or do without it, by the quick setting",
)


class JointNetwork(NamedTuple):
    module: Any
    tokenizer: Any


@lru_cache(maxsize=1)
def load_network(source: ModelSource, device: str, dtype: str) -> JointNetwork:
    with source.loading():
        from tokenizers import Tokenizer

        config = source.config("siglip")
        settings = source.json(_TOKENIZER)
        if not settings:
            raise ValueError(f"it has no {_TOKENIZER}")
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        # It was trained on texts that are padded to full length, and reads its answer from the last place.
        n_tokens = config.text_config.max_position_embeddings
        padding = tokenizer.padding["pad_id"] if tokenizer.padding else tokenizer.token_to_id("</s>")
        tokenizer.enable_truncation(n_tokens)
        tokenizer.enable_padding(pad_id=padding, length=n_tokens)
        module = source.weights(config, chosen_dtype(dtype, device))
    return JointNetwork(on_device(module, device), tokenizer)


def embed_photos(network: JointNetwork, photos: Sequence[np.ndarray]) -> np.ndarray:
    """(n_photos, d) from photos (h, w, 3), each of which is squeezed to the network's square."""
    import torch

    module = network.module
    side = module.config.vision_config.image_size
    squares = [Image.fromarray(photo).resize((side, side), Image.Resampling.BICUBIC) for photo in photos]
    batch = np.array(squares).transpose(0, 3, 1, 2) / np.float32(127.5) - 1
    with torch.inference_mode():
        output = module.vision_model(torch.from_numpy(batch).to(module.device, module.dtype))
        return output.pooler_output.cpu().float().numpy()


def embed_texts(network: JointNetwork, texts: Sequence[str]) -> np.ndarray:
    """(n_texts, d) in the photos' space."""
    import torch

    tokens = [encoding.ids for encoding in network.tokenizer.encode_batch([text.lower() for text in texts])]
    with torch.inference_mode():
        output = network.module.text_model(torch.tensor(tokens, device=network.module.device))
        return output.pooler_output.cpu().float().numpy()


def scale_and_bias(network: JointNetwork) -> np.ndarray:
    """(2,) which turn a cosine into log odds."""
    return np.array([network.module.logit_scale.float().exp().item(), network.module.logit_bias.item()])
