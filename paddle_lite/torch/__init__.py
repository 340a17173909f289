"""A PyTorch module over a SparseTable."""

from paddle_lite.torch.module import EmbeddingBag

__all__ = ["EmbeddingBag"]
