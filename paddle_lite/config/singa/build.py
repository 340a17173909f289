"""From a job.conf to a Job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from paddle_lite.config.singa.blocks import Block, parse
from paddle_lite.config.singa.inputs import PARSERS, Inputs
from paddle_lite.config.singa.layers import LAYERS
from paddle_lite.config.singa.net import NetDraft, layers_of
from paddle_lite.config.singa.parameters import Parameters
from paddle_lite.job import ClusterSettings, DataSource, Every, Job, Net, Pretrained, Report, Steps
from paddle_lite.nn.layer import type_of
from paddle_lite.nn.layers.rbm import with_chains

_UNUSABLE = {
    "kUserLayer": "a user-defined layer, which needs code compiled into SINGA; give it a built-in type",
    "kLMDBData": "a kLMDBData, which is not supported; convert the data to a shard, and use kShardData",
}


def load_job(path: Path, train_data: Sequence[str], test_data: Sequence[str]) -> tuple[Job, list[str]]:
    """The job, and the fields in the file that have no effect."""
    conf = parse(path)
    for name in ("resume", "step"):
        if conf[name]:
            raise conf.error(f"{name} is SINGA's own; remove it, and continue a run with --resume", name)
    # The first part of the names of each phase's fields.
    prefixes = {"validation": "validate" if conf.has("validate_steps") else "valid", "test": "test"}
    lengths = {phase: conf.whole(f"{prefix}_steps", 0) for phase, prefix in prefixes.items()}
    lengths = {"train": conf.whole("train_steps")} | {
        phase: count for phase, count in lengths.items() if count
    }
    parameters, phases = _build_nets(conf, lengths, {"train": train_data, "test": test_data})
    (net, source), (test_net, test_source) = phases["train"], phases.get("test", (None, None))

    reports = [
        Report(phase, _line(phase, phases[phase][0]), when, True, phases[phase][1], phases[phase][0])
        for phase, prefix in prefixes.items()
        if phase in phases and (when := _every(conf, prefix))
    ]
    if displays := _every(conf, "disp"):
        reports.append(Report("batch", _line("train", net), displays))
    job = Job(
        **vars(net),
        parameters=parameters.finished(conf["updater"], _learned(conf, net)),
        batch_size=source.options["batch_size"],
        train_data=source,
        test_data=test_source,
        cluster=_cluster(conf["cluster"]),
        test_net=test_net,
        steps=Steps(lengths["train"], _every(conf, "checkpoint")),
        reports=tuple(reports),
        pretrained=Pretrained(tuple(conf["checkpoint_path"]), required=parameters.without_init()),
        num_passes=1,
        save_dir=conf["cluster"]["workspace"] or ".",
    )
    if displays and conf["debug"]:
        job = replace(job, show_parameter_stats_period=displays.period)
    if conf["train_one_batch"]["alg"] == "kCD" and conf["train_one_batch"]["cd_conf"]["persistent"]:
        for rbm in job.outputs:
            job = with_chains(job, rbm)
    # Reading these keeps them out of the unread fields: the name is a label, and `launch` uses the servers.
    _ = conf["name"], _servers(conf["cluster"])
    ignored = list(conf.unread())
    if test_data and not test_net:
        ignored.append("--test_data (test_steps is 0)")
    return job, ignored


def _build_nets(
    conf: Block, lengths: Mapping[str, int], given: Mapping[str, Sequence[str]]
) -> tuple[Parameters, dict[str, tuple[Net, DataSource]]]:
    layers = {phase: layers_of(phase, conf) for phase in lengths}
    data = {phase: _data_layer(conf, phase, blocks) for phase, blocks in layers.items()}
    parameters, inputs, phases = Parameters(layers["train"]), Inputs(data, given), {}
    for phase, blocks in layers.items():
        by_name, batch_size = {block["name"]: block for block in blocks}, _batch_size(conf, data[phase])
        net = NetDraft(by_name, parameters, phase == "train", batch_size, conf["train_one_batch"])
        source = inputs.source(phase, net, lengths[phase])
        for block in blocks:
            if block["type"] in LAYERS:
                LAYERS[block["type"]](net, block)
        if not net.costs:
            raise conf.error(f"the {phase} net has no loss layer and no RBM", "neuralnet")
        phases[phase] = net.finished(), source
    return parameters, phases


def _data_layer(conf: Block, phase: str, blocks: Sequence[Block]) -> Block:
    """Also refuses the layers that cannot run."""
    for block in blocks:
        if (kind := block["type"]) not in (*LAYERS, *PARSERS, "kShardData"):
            cause = _UNUSABLE.get(kind, f"a {kind}, which a job cannot use in SINGA either; remove it")
            raise block.error(f"layer {block['name']!r} is {cause}", "type")
        if not block["name"] or "@" in block["name"]:
            raise block.error("a layer's name must not be empty or hold an '@'", "name")
    data = [block for block in blocks if block["type"] == "kShardData"]
    if len(data) != 1:
        raise conf.error(f"the {phase} net needs one kShardData layer, not {len(data)}", "neuralnet")
    return data[0]


def _batch_size(conf: Block, data: Block) -> int:
    """A group's workers are our threads. Where they split the batch, each takes a whole number of samples."""
    size, workers = data["sharddata_conf"].whole("batchsize"), conf["cluster"].whole("nworkers_per_group")
    if conf["neuralnet"]["partition_dim"] != 0:
        return int(size)
    if size < workers:
        raise data["sharddata_conf"].error(
            f"batchsize {size} is too small for {workers} workers", "batchsize"
        )
    return int(size - size % workers)


def _learned(conf: Block, net: Net) -> set[str]:
    """Under contrastive divergence, the layers below an RBM are frozen."""
    algorithm = conf["train_one_batch"]["alg"]
    rbms = [layer for layer in net.layers if type_of(layer).is_contrastive]
    if algorithm == "kUserAlg" or len(rbms) != (len(net.outputs) if algorithm == "kCD" else 0):
        raise conf["train_one_batch"].error(
            "alg must be kBP for a net with loss layers, or kCD for one with an RBM and no loss layer", "alg"
        )
    return {name for layer in rbms or net.layers for name in layer.parameter_names}


def _every(conf: Block, prefix: str) -> Every | None:
    period = conf.whole(f"{prefix}_freq", 0)
    return Every(period, conf.whole(f"{prefix}_after", 0)) if period else None


def _line(phase: str, net: Net) -> str:
    titles = (each.name.replace("{", "{{").replace("}", "}}") for each in net.evaluators)
    scores = (f"{title} : {{values[{index}]:f}}" for index, title in enumerate(titles))
    return ", ".join([f"{phase.title()} step-{{step}}", *scores])


def _cluster(cluster: Block) -> ClusterSettings:
    """Groups of workers are trainers that do not wait for one another."""
    groups = cluster.whole("nworker_groups")
    return ClusterSettings(
        algorithm="async_sgd" if groups > 1 else "sgd",
        lagged_discard_ratio=1e9,  # SINGA drops no gradient for being late
        mean_of_trainers=True,
        trainers=groups,
    )


def _servers(cluster: Block) -> int:
    """Groups of servers held replicas. Ours all hold shards of one model."""
    return cluster.whole("nserver_groups") * cluster.whole("nservers_per_group")


def launch_flags(path: Path) -> dict[str, int]:
    """The numbers of trainers and servers that the job's cluster block asks for."""
    cluster = parse(path)["cluster"]
    return {"trainers": _cluster(cluster).trainers, "servers": _servers(cluster)}
