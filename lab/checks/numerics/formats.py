"""The file formats that `compare` reads, and their extensions."""

from pathlib import PurePosixPath
from typing import Literal, get_args

Dtype = Literal["f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]

DTYPES: tuple[Dtype, ...] = get_args(Dtype)
ARRAYS = ("npy", "npz", *DTYPES)
TEXTS = ("txt", "csv", "tsv", "json", "log", "out")


class Mismatch(Exception):
    """Two outputs can't be compared number by number."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause = cause


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.removeprefix(".").lower()


def short_name(dtype: object) -> object:
    """`f32` for NumPy's `float32`, and so on."""
    if not isinstance(dtype, str):
        return dtype
    return dtype.replace("float", "f").replace("uint", "u").replace("int", "i")
