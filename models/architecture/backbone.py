"""The frozen network. Nothing else imports PyTorch, and this only when a backbone is opened."""

import hashlib
import inspect
import json
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

DEFAULT = "facebook/dinov2-small"
VARIABLE = "BANDWISE_BACKBONE"
WEIGHTS, CONFIG, PREPROCESSOR = FILES = (
    "model.safetensors",
    "config.json",
    "preprocessor_config.json",
)

_opening = threading.Lock()


def _use_one_core() -> None:
    """A tile for each core: threads that share a tile all wait when the band loop stops one."""
    import torch

    torch.get_num_threads()  # its first call in a thread would undo the limit
    threadpool_limits(1, "openmp")


_pool = ThreadPoolExecutor(cpu_count(), "backbone", _use_one_core)


class Backbone:
    """Describes each square patch of an image. See `open_backbone`."""

    def __init__(self, name: str, folder: Path, sha256: str) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self.sha256 = name, sha256
        # Half the time where the processor has the instructions, and many times longer elsewhere.
        self._dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        try:
            self._network, report = transformers.AutoModel.from_pretrained(
                folder,
                dtype=self._dtype,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation="eager",  # on a processor, the fastest for small tiles
                output_loading_info=True,
            )
            if lacking := sorted(k for k in report["missing_keys"] if "pooler" not in k):
                raise ValueError(f"it has no weights for {lacking[0]}")
            self.patch_px = int(self._network.config.patch_size)
            inputs = json.loads((folder / PREPROCESSOR).read_bytes())
            self._mean = 255 * np.float32(inputs["image_mean"])
            self._std = 255 * np.float32(inputs["image_std"])
            known = inspect.signature(self._network.forward).parameters
            self._options = {k: True for k in known if k == "interpolate_pos_encoding"}
            self.probe = next(self.tokens([_test_pattern(4 * self.patch_px)])).mean(axis=(0, 1))
        except Exception as error:  # the libraries have many kinds of their own
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise ValueError(
                f"{name} is damaged, or is not a vision transformer like {DEFAULT} ({reason})."
            ) from error

    def tokens(self, tiles: Iterable[NDArray[np.integer]]) -> Iterator[NDArray[np.float32]]:
        """Patch rows x patch columns x features, from each sRGB tile of whole patches."""
        return _pool.map(self._tokens, tiles)

    def _tokens(self, rgb: NDArray[np.integer]) -> NDArray[np.float32]:
        import torch

        rows, columns = (length // self.patch_px for length in rgb.shape[:2])
        pixels = torch.from_numpy((rgb - self._mean) / self._std).permute(2, 0, 1)[None]
        with torch.inference_mode():
            out = self._network(pixel_values=pixels.to(self._dtype), **self._options)
        patches = out.last_hidden_state[0, -rows * columns :]  # after any class and register tokens
        return np.asarray(patches.float().reshape(rows, columns, -1).numpy())


def _test_pattern(side_px: int) -> NDArray[np.integer]:
    return (np.arange(3 * side_px**2) ** 2 // 4096 % 256).reshape(side_px, side_px, 3)


def open_backbone(name: str, sha256: str | None = None) -> Backbone:
    """`name` is a folder, or a model on the Hugging Face hub.

    Given the weights' hash, the folder in `BANDWISE_BACKBONE` is used instead if it has them.
    """
    if not (find_spec("torch") and find_spec("transformers")):
        raise ValueError(
            "Tissue architecture needs PyTorch. In Bandwise's folder, run: "
            'pip install ".[morphology]"'
        )
    with _opening:
        return _open(name, sha256, os.environ.get(VARIABLE, ""))


@cache
def _open(name: str, sha256: str | None, elsewhere: str) -> Backbone:
    if sha256 and elsewhere and _hash(Path(elsewhere), f"{VARIABLE}={elsewhere}") == sha256:
        return Backbone(name, Path(elsewhere), sha256)
    folder = Path(name) if Path(name).is_dir() else _from_hub(name)
    if (found := _hash(folder, f"The backbone {name}")) != (sha256 or found):
        raise ValueError(
            f"The weights of {name} are not those that the model was trained with (SHA-256 "
            f"{sha256}). Set {VARIABLE} to a folder that has those."
        )
    return Backbone(str(folder.resolve()) if Path(name).is_dir() else name, folder, found)


def _from_hub(name: str) -> Path:
    """What was downloaded once is used without asking the network again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with suppress(Exception):
        paths = [try_to_load_from_cache(name, f) or hf_hub_download(name, f) for f in FILES]
        return Path(str(paths[0])).parent
    raise ValueError(
        f"The backbone {name} is not a folder, and could not be fetched from the Hugging Face hub. "
        f"Put its {', '.join(FILES)} in a folder, and set {VARIABLE} to that."
    )


def _hash(folder: Path, holder: str) -> str:
    if lacking := [file for file in FILES if not (folder / file).is_file()]:
        raise ValueError(f"{holder} lacks {', '.join(lacking)}.")
    with (folder / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
