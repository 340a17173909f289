"""Restricted Boltzmann machines, starting from saved weights, and the image files to try them on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.attributes import ParamAttr, helper_layer
from paddle_lite.config.low_level.data_sources import file_entries
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.data.text.word_vectors import shape_of
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job, Pretrained, checks
from paddle_lite.job.columns import word_feature

__all__ = ["ImageData", "pretrained", "rbm_cost", "word_vectors"]


def rbm_cost(
    hidden: LayerOutput,
    k: int = 1,
    persistent: bool = False,
    sample_visible: bool = False,
    visible_bias_attr: ParamAttr | None = None,
    name: str | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """Trains the `fc_layer` `hidden` and its input as a restricted Boltzmann machine.

    `hidden` has one dense input and no dropout. With a sigmoid it has binary units, whose samples are
    Bernoulli. With a linear activation it has Gaussian units, whose samples add N(0, 1). Where f is that
    layer, with weight W and bias b, and a is the visible bias, `k` steps of contrastive divergence are:

        p₀ = f(v₀);   for i = 1 … k:   h = a sample of pᵢ₋₁,   vᵢ = σ(hWᵀ + a),   pᵢ = f(vᵢ)
        ∇W = vₖᵀpₖ − v₀ᵀp₀;   ∇a = Σ(vₖ − v₀);   ∇b = Σ(pₖ − p₀)

    - `persistent` keeps a chain for each place in the batch, whose first h is the last hidden sample of the
      step before. The chains are saved as the parameter `_<weight>.chains`, so resuming needs the same joint
      batch size.
    - `sample_visible` replaces each vᵢ by a binary sample of it.
    - `visible_bias_attr` is the `ParamAttr` of a, which starts at 0 by default.
    - `coeff` scales the gradient alone.

    The logged cost is Σ(v₀ − v₁)², the squared error of a reconstruction. Samples depend only on the seed,
    the step, the layer and the place in the joint batch. The layers below get no gradient, so make them
    static. The low-level type is `rbm`.
    """
    attr = checks.instance("visible_bias_attr", visible_bias_attr or ParamAttr(), ParamAttr, "ParamAttr()")
    source = Input(hidden, **{key: value for key, value in attr.attr.items() if key != "initial_smart"})
    keys: dict[str, Any] = {
        "k": k,
        "persistent": persistent,
        "sample_visible": sample_visible,
        "coeff": coeff,
    }
    return helper_layer(name, "rbm_cost", "rbm", source, **keys)


def pretrained(paths: Any, renamed: Mapping[str, str] | None = None) -> None:
    """Starts parameters from saved models, matching them by name.

    - `paths` is one path or a list. Each is a checkpoint, a `save_dir` or a SINGA checkpoint file. The last
      one that has a parameter holds.
    - `renamed` maps a parameter's name here to its name there, as in `{"new": "old"}`. The parameters that it
      lists must be found. Any other that is not found keeps its initial values.
    """
    checked = tuple(checks.text("a pretrained model's path", each) for each in checks.as_list(paths))
    names = checks.instance("renamed", renamed or {}, dict, '{"decoder": "encoder"}')
    pairs = tuple((new, checks.parameter_name(old)) for new, old in names.items())

    def finish(job: Job) -> Job:
        for name in names:
            checks.one_of("parameter in pretrained()", name, [each.name for each in job.parameters])
        before = job.pretrained
        joined = Pretrained(
            before.paths + checked, before.renamed + pairs, (*before.required, *names), before.word_vectors
        )
        return replace(job, pretrained=joined)

    current().finishers.append(finish)


def word_vectors(path: str, table: str) -> int:
    """Starts a keyed table from a `.vec` file of word vectors, and returns their width.

        width = word_vectors("wiki.en.vec", table="words")
        text = embedding_layer(key_columns(ngrams("text")), width, param_attr=ParamAttr(name="words"))

    The file is text, as fastText, word2vec and GloVe write it, and may be compressed. Each word gets the key
    that the table's column gives it, so `ngrams` folds its case. Of words with one key the first holds, and a
    word that `ngrams` would split is left out. Other keys start as usual. A run that starts from a
    saved model does not read the file.
    """
    draft, path, table = current(), checks.text("the vectors' path", path), checks.text("table", table)
    width: int = draft.answer(["word vectors", path], lambda: shape_of(path)[1])

    def finish(job: Job) -> Job:
        keyed = {each.name: each for each in job.parameters if each.keyed}
        if (found := keyed[checks.one_of("keyed table in word_vectors()", table, keyed)].width) != width:
            raise ConfigError(f"{path} has vectors of {width} values, but {table!r} has the width {found}")
        word_feature(job, table)
        vectors = (*job.pretrained.word_vectors, (table, path))
        return replace(job, pretrained=replace(job.pretrained, word_vectors=vectors))

    draft.finishers.append(finish)
    return width


def ImageData(paths: Any = None, image: str = "image", label: str = "label") -> DataSource:
    """A source of images and labels: IDX files such as MNIST's, CIFAR-10's binary files, or SINGA's shards.

    `paths` are paths or globs, of plain or compressed files. IDX labels are named too, or lie beside the
    images with `labels` and `idx1` in place of `images` and `idx3`. `image` and `label` name the data layers
    to fill.

    Pixels are divided by 255, and training data is shuffled. The images are unpacked once into a temporary
    file (`TMPDIR`). An image has at most 2²⁴ values.
    """
    files = file_entries(paths)
    images = {checks.text("image", image): {"scale": 1 / 255}}
    return DataSource("images", files, options={"images": images, "labels": [checks.text("label", label)]})
