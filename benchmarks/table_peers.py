"""One table step in other libraries. Each peer has step(ids, offsets, d_pooled) and weights()."""

import numpy as np
import torch

RATE, EPSILON = 0.01, 1e-8


class Torch:
    def __init__(self, values, threads, optimizer, **settings):
        torch.set_num_threads(threads)
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.bag = torch.nn.EmbeddingBag.from_pretrained(
            torch.tensor(values), freeze=False, mode="sum", sparse=True, include_last_offset=True
        )
        self.optimizer = getattr(torch.optim, optimizer)(self.bag.parameters(), lr=RATE, **settings)

    def step(self, ids, offsets, d_pooled):
        self.optimizer.zero_grad()
        self.bag(torch.from_numpy(ids), torch.from_numpy(offsets)).backward(torch.from_numpy(d_pooled))
        self.optimizer.step()

    def weights(self):
        return self.bag.weight.detach().numpy()


class Fbgemm:
    """It takes only widths that are multiples of 4, so others are padded."""

    def __init__(self, values, threads, optimizer, half=False):
        from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops
        from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType

        torch.set_num_threads(threads)
        rows, self.width = values.shape
        self.padding = -self.width % 4
        self.bag = ops.SplitTableBatchedEmbeddingBagsCodegen(
            [(rows, self.width + self.padding, ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU)],
            optimizer=getattr(EmbOptimType, optimizer),
            learning_rate=RATE,
            eps=EPSILON,
            weights_precision=SparseType.FP16 if half else SparseType.FP32,
            bounds_check_mode=ops.BoundsCheckMode.NONE,
        )
        self.weights()[:] = values

    def step(self, ids, offsets, d_pooled):
        d_pooled = torch.from_numpy(d_pooled)
        if self.padding:
            d_pooled = torch.nn.functional.pad(d_pooled, (0, self.padding))
        self.bag(torch.from_numpy(ids), torch.from_numpy(offsets)).backward(d_pooled)

    def weights(self):
        return self.bag.split_embedding_weights()[0].numpy()[:, : self.width]


class TensorFlowRMSProp:
    """The sparse kernel behind TensorFlow's own RMSProp, in a compiled graph. It freezes idle rows."""

    def __init__(self, values, threads):
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        self.table = table = tf.Variable(values)
        squares, mean, velocity = (tf.Variable(tf.zeros_like(values)) for _ in range(3))

        @tf.function
        def step(ids, offsets, d_pooled):
            bags = tf.ragged.row_splits_to_segment_ids(offsets)
            rows, places = tf.unique(ids)
            pooled = tf.sparse.segment_sum(tf.gather(table, rows), places, bags)
            gradient = tf.raw_ops.SparseSegmentSumGrad(
                grad=d_pooled, indices=places, segment_ids=bags, output_dim0=tf.size(rows)
            )
            state = {"var": table.handle, "mg": mean.handle, "ms": squares.handle, "mom": velocity.handle}
            tf.raw_ops.ResourceSparseApplyCenteredRMSProp(
                **state, lr=RATE, rho=0.95, momentum=0.0, epsilon=EPSILON, grad=gradient, indices=rows
            )
            return pooled

        self.step = step

    def weights(self):
        return np.asarray(self.table)
