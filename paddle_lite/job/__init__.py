"""Job: the description of a model, its data and its optimizers that every front end produces.

Nothing after `config/` knows which dialect a job came from, so every default is already resolved here.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from paddle_lite.job.entries import as_entry
from paddle_lite.optim import Optimizer
from paddle_lite.optim.ranges import check_count
from paddle_lite.records import record


@record
class Init:
    """Normal(mean, spread²), or uniform on mean ± spread. A spread of 0 gives a constant."""

    kind: Literal["normal", "uniform"] = "normal"
    mean: float = 0.0
    spread: float = 0.0


@dataclass(frozen=True)
class Keyed:
    """A table that takes any 64-bit key, and grows as keys arrive. Its limits change the result."""

    min_count: int = 1  # a key enters after this many occurrences, and reads as zeros until then
    max_age: int | None = None  # a key leaves after this many steps without one
    max_bytes: int | None = None  # the keys that were seen longest ago leave, to keep the table within this

    def __post_init__(self) -> None:
        for name, highest in (("min_count", 2**31 - 1), ("max_age", 2**31 - 1), ("max_bytes", 2**62)):
            value = getattr(self, name)
            if value is not None or name == "min_count":
                check_count(name, value, highest)
                object.__setattr__(self, name, int(value))


@record
class Parameter:
    """A matrix of weights: its shape, how it starts, and how it is updated and stored."""

    name: str
    rows: int
    width: int
    init: Init
    optimizer: Optimizer | None  # None: static
    dtype: Literal["float32", "float16"] = "float32"
    keyed: Keyed | None = None  # then `rows` is 0
    weight_decay: float = 0.0  # times the weights, joins a dense parameter's gradient whatever its rule
    clip_norm: float = 0.0  # the most for the norm of the gradients of all the parameters that have one


@record
class LayerInput:
    """One layer as another's input, with the weight and the projection between them, if any."""

    layer: str
    parameter: str | None = None
    # In `mixed` and `concat2`: fc, trans_fc, table, identity, identity_offset, dot_mul or scaling.
    projection: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # JSON values


@record
class Layer:
    """Computes its linear part, adds the bias, applies the activation, then dropout."""

    name: str
    type: str  # v1's low-level name
    size: int
    inputs: tuple[LayerInput, ...] = ()
    bias: str | None = None  # a parameter of shape [1, size]
    activation: str = "linear"
    drop_rate: float = 0.0
    error_clip: float = 0.0
    options: dict[str, Any] = field(default_factory=dict)  # JSON values
    # The parameters that belong to no one input, by their role in the layer, such as batch norm's "mean".
    parameters: dict[str, str] = field(default_factory=dict)
    training_offset: float = 0.0  # joins the last column before the activation, in training alone

    @property
    def is_data(self) -> bool:
        """Whether a reader fills this layer. The network computes all the others."""
        return self.type == "data"

    @property
    def parameter_names(self) -> set[str]:
        """Every parameter that the layer reads: its bias, its inputs' weights and its own."""
        names = self.bias, *(each.parameter for each in self.inputs), *self.parameters.values()
        return {name for name in names if name is not None}

    @property
    def prediction(self) -> str:
        """The layer that a cost judges."""
        return self.inputs[0].layer

    @property
    def references(self) -> list[str]:
        """The layers that a cost judges its prediction by. The label comes before any weight."""
        return [each.layer for each in self.inputs[1:] if each.parameter is None]


@record
class Evaluator:
    """A figure to log beside the cost. Its inputs are a layer, any labels, then an optional weight."""

    name: str
    type: str  # v1's low-level name
    inputs: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)  # JSON values


@record
class DataSource:
    """Where samples come from, and the options of the reader that reads them."""

    format: str  # names a reader in `paddle_lite.data`
    files: tuple[str, ...] = ()  # paths, URLs or globs; for a provider, its entries
    list_file: str | None = None  # a file of further entries, one a line
    options: dict[str, Any] = field(default_factory=dict)  # JSON values
    # What a Python provider's hook is given. It can be any object, so it is never stored.
    provider_args: Any = field(default=None, compare=False)
    found_labels: tuple[str, ...] = field(default=(), compare=False)  # if the config has scanned for them

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", tuple(map(as_entry, self.files)))


@record
class ClusterSettings:
    """How trainers combine their work. Local training does not read these."""

    algorithm: Literal["sgd", "async_sgd"] = "sgd"
    batches_per_send: int = 1
    center_update: Literal["average", "elastic_average"] = "average"
    delta_add_rate: float = 1.0
    lagged_discard_ratio: float = 1.5
    mean_of_trainers: bool = False  # a synchronous step takes the mean of their gradients, not the sum
    trainers: int = 1  # how many the config asks for


@record
class Holdout:
    """A share of the training samples that is not trained on. Its score ends the run and picks the pass."""

    share: float
    patience: int = 2  # the passes to wait for a better score
    metric: str = "cost"
    most_passes: int = 100  # in place of the job's `num_passes`
    tolerance: float = 0.0  # a score is better only if it gains more than this share of the best


@record
class Net:
    """Other layers over a job's parameters. The fields are the Job's."""

    layers: tuple[Layer, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    evaluators: tuple[Evaluator, ...]


@record
class Every:
    """Steps `first`, `first + period` and so on, counted from 0."""

    period: int
    first: int = 0
    in_each_pass: bool = False  # the count starts again with each pass

    def includes(self, step: int) -> bool:
        return step >= self.first and (step - self.first) % self.period == 0

    def steps_from(self, step: int) -> int:
        """How many steps lie between that one and the first included one from it on."""
        return self.first - step if step < self.first else (self.first - step) % self.period


@record
class Report:
    """A log line of the job's own, and a record in the metrics."""

    name: str  # the record's event
    # str.format fills in step, steps (done so far), pass_id, cost and values[n], the nth evaluator's value.
    line: str
    when: Every
    before_step: bool = False
    data: DataSource | None = None  # the nth report scores its pass n. None: the batches since the last
    net: Net | None = None


@record
class Pretrained:
    """Saved models to take starting weights from, by name. The last one that has a parameter holds."""

    paths: tuple[str, ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()  # (a parameter, its name in those models)
    required: tuple[str, ...] = ()  # the parameters that may not fall back on initial values
    word_vectors: tuple[tuple[str, str], ...] = ()  # (a keyed table, the path of a .vec file)


@record
class OutputFile:
    """A file for other programs, written when the job ends.

    rows, columns  the parameters in `holds` as text, a line for each row or each column
    classes        for each sample of `data`, the largest column of the layer in `holds`
    libsvm         for each sample of `data`, the values of two layers: a label, then features
    """

    name: str  # the path
    form: Literal["rows", "columns", "classes", "libsvm"]
    holds: tuple[str, ...]
    data: DataSource | None = None


@record
class Steps:
    """A run that is counted in steps. It is one pass, and each save also writes a SINGA checkpoint file."""

    total: int
    save_before: Every | None = None


@record
class Job:
    """A whole model with its data and optimizers. A checkpoint stores these fields by name."""

    layers: tuple[Layer, ...]  # each after its inputs
    parameters: tuple[Parameter, ...]
    inputs: tuple[str, ...]  # data layers, in the order of a sample's slots
    outputs: tuple[str, ...]  # summed as the cost, or printed in prediction
    batch_size: int
    evaluators: tuple[Evaluator, ...] = ()
    train_data: DataSource | None = None
    test_data: DataSource | None = None
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    test_net: Net | None = None  # where it differs from training's
    steps: Steps | None = None
    reports: tuple[Report, ...] = ()
    pretrained: Pretrained = field(default_factory=Pretrained)
    output_files: tuple[OutputFile, ...] = ()
    holdout: Holdout | None = None
    findings: dict[str, Any] = field(default_factory=dict)  # the data's answers to the config, by question
    # How values become keys. A model keeps the rules that it began with; docs/formats.md lists them.
    key_rules: int = 2
    # Defaults for the flags of the same names.
    num_passes: int = 100
    save_dir: str = "./output/model"
    init_model_path: str | None = None
    start_pass: int = 0
    show_parameter_stats_period: int = 0

    @property
    def most_passes(self) -> int:
        return self.holdout.most_passes if self.holdout else self.num_passes

    def with_net(self, net: Net | None) -> "Job":
        return replace(self, **vars(net)) if net else self
