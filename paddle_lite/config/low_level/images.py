"""The geometry arguments of an image layer's `Input`. A y value defaults to the x one."""

from dataclasses import dataclass

__all__ = ["Conv", "Image", "Norm", "Pool"]


@dataclass(frozen=True)
class Conv:
    filter_size: int
    channels: int | None = None
    padding: int = 0
    stride: int = 1
    groups: int = 1
    filter_size_y: int | None = None
    padding_y: int | None = None
    stride_y: int | None = None


@dataclass(frozen=True)
class Pool:
    pool_type: str
    channels: int | None
    size_x: int
    size_y: int | None = None
    stride: int = 1
    stride_y: int | None = None
    padding: int = 0
    padding_y: int | None = None


@dataclass(frozen=True)
class Image:
    channels: int | None = None


@dataclass(frozen=True)
class Norm:
    norm_type: str
    channels: int | None
    size: int
    scale: float
    pow: float
