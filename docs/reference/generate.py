"""An MkDocs hook that fills in the reference pages from the installed package."""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterator

import click
import griffe

import paddle_lite
import paddle_lite.config
from paddle_lite.cli.flag_syntax import FlagCommand
from paddle_lite.cli.main import commands
from paddle_lite.config.load import shipped_configs
from paddle_lite.optim.optimizers import Optimizer

# A config's name goes under the heading whose pattern it matches, or else under the one with no pattern.
CONFIG_SECTIONS = {
    "Settings": r"settings|early_stopping|get_config_arg|Import|inputs|outputs",
    "Data sources": r".*Data|GeneratedClicks|define_py_data_sources2|keep_negatives",
    "Columns and features": r".*_columns?|bucketed|categorical|crossed|multi_valued|.*ngrams"
    r"|found_.*|data_header",
    "Layers": "",
    "Sequence layers": r".*(lstm|gru|_seq|[tex]_conv_pool).*|pooling_layer|.*Pooling(Type)?|.*Level"
    r"|(attention|recurrent|expand|crf|crf_decoding)_layer",
    "Image layers": r".*img_.*|batch_norm_layer|small_vgg",
    "Projections": r".*_projection|mixed_layer",
    "Activations": r".*Activation",
    "Costs": r".*_cost|.*cross_entropy|hsigmoid",
    "Evaluators": r".*_evaluator",
    "Optimizers": r".*(Optimizer|Regularization)|ModelAverage",
    "Parameters": r".*Attr(ibute)?|default_.*|pretrained|word_vectors",
    "The low-level dialect": r"Settings|Layer(Output)?|Inputs?|Outputs|Bias|Evaluator|.*Projection"
    r"|Conv|Image|Norm|Pool|cluster_config|model_type",
}


def _keep_columns(docstring: str) -> str:
    """Makes a paragraph preformatted text if it lines things up with runs of spaces."""
    return "\n\n".join(
        textwrap.indent(text, "    ") if re.match(r"[^\s|].*\S {3,}\S", text) else text
        for text in docstring.split("\n\n")
    )


class KeepColumns(griffe.Extension):
    """Applies `_keep_columns` to each docstring that mkdocstrings reads."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = _keep_columns(obj.docstring.value)


def _help_text(text: str) -> str:
    """Turns click's help into Markdown. A paragraph marked with \\b holds a caption and then examples."""
    paragraphs = []
    for paragraph in inspect.cleandoc(text).split("\n\n"):
        if paragraph.startswith("\b"):
            examples = "\n".join(line.strip() for line in paragraph.splitlines()[2:])
            paragraphs.append(f"```sh\n{examples}\n```")
        else:
            paragraphs.append(re.sub(r"(?<![`\w])--\w+(=[\w,]*\w)?", r"`\g<0>`", paragraph))
    return "\n\n".join(paragraphs)


def _flag_table(context: click.Context, parameters: list) -> str:
    records = filter(None, (parameter.get_help_record(context) for parameter in parameters))
    rows = [f"| `{flag.strip()}` | {_help_text(meaning)} |" for flag, meaning in records]
    return "\n".join(["| Flag | Meaning |", "|---|---|", *rows]) if rows else ""


def _command_line() -> Iterator[str]:
    for name, command in commands.commands.items():
        context = click.Context(command)
        yield f"## {name}"
        yield _help_text(command.help)
        if isinstance(command, FlagCommand):
            yield _help_text(command.epilog or "")
            for group, options in command.option_groups().items():
                yield f"### {group}"
                yield _flag_table(context, options)
        else:
            yield _flag_table(context, command.params)


def _live_entry(name: str, value: object, without: Collection[str] = ()) -> str:
    """An entry from the imported object, where mkdocstrings would make it from the source."""
    parameters = [each for each in inspect.signature(value).parameters.values() if each.name not in without]
    signature = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return f"### {name}\n\n```python\n{name}{signature}\n```\n\n{_keep_columns(inspect.getdoc(value) or '')}"


def _entry(name: str, value: object) -> str:
    if inspect.isfunction(value) and value.__code__.co_name != name:
        return _live_entry(name, value)  # a factory made it, so the source has no such function
    return f"::: {value.__module__}.{name}"


def _config() -> Iterator[str]:
    names_by_value = defaultdict(list)
    for name in sorted(paddle_lite.config.__all__, key=str.lower):
        names_by_value[getattr(paddle_lite.config, name)].append(name)
    sections = {heading: [] for heading in CONFIG_SECTIONS}
    for value, names in names_by_value.items():
        name = value.__name__ if value.__name__ in names else names[0]
        matching = (heading for heading, pattern in CONFIG_SECTIONS.items() if re.fullmatch(pattern, name))
        section = sections[next(matching, "Layers")]
        section.append(_entry(name, value))
        if aliases := [f"`{other}`" for other in names if other != name]:
            section.append(f"Also named {', '.join(aliases)}.")
    for heading, entries in sections.items():
        yield f"## {heading}"
        yield from entries


def _shipped_configs() -> Iterator[str]:
    for name, path in sorted(shipped_configs().items()):
        yield f"## {name}"
        yield ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))).replace("\\\n", "")


def _python() -> Iterator[str]:
    exported = {name: getattr(paddle_lite, name) for name in paddle_lite.__all__}
    # An optimizer is only a set of settings. Its methods are for the tables, not for users.
    settings = {name: value for name, value in exported.items() if ".optim." in value.__module__}
    yield "## Tables, training and scoring"
    yield from (_entry(name, value) for name, value in exported.items() if name not in settings)
    yield "## Optimizers"
    yield inspect.getdoc(inspect.getmodule(Optimizer))
    yield "Each rule takes the settings of `Optimizer` as well as those that it shows."
    shared = inspect.signature(Optimizer).parameters.keys() - {"learning_rate"}
    for name, value in ({"Optimizer": Optimizer} | settings).items():
        if Optimizer in value.__mro__[1:]:
            yield _live_entry(name, value, without=shared)
        else:
            yield _entry(name, value) + "\n    options: {members: false}"
    yield "## scikit-learn"
    for name in ("Classifier", "Regressor"):
        yield f"::: paddle_lite.sklearn.{name}"
    yield "## PyTorch"
    for name in ("EmbeddingBag", "Embedding"):  # named by path, so that the build does not need PyTorch
        yield f"::: paddle_lite.torch.{name}\n    options: {{inherited_members: true}}"


PAGES = {
    "reference/command-line.md": _command_line,
    "reference/config.md": _config,
    "reference/shipped-configs.md": _shipped_configs,
    "reference/python.md": _python,
}


def on_page_markdown(markdown: str, page, **_: object) -> str:
    """Appends the generated entries to a reference page's own introduction."""
    generate = PAGES.get(page.file.src_uri)
    return "\n\n".join([markdown, *generate()]) if generate else markdown
