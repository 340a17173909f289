"""PyTorch modules over a SparseTable."""

from paddle_lite.torch.module import Embedding, EmbeddingBag

__all__ = ["Embedding", "EmbeddingBag"]
