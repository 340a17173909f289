"""paddle-lite configs"""

import ast

import click

from paddle_lite.cli.output import show
from paddle_lite.errors import ConfigError, suggest_or_list


@click.command()
@click.argument("name", required=False)
def configs(name: str | None) -> None:
    """List the shipped configs, or print the one called NAME."""
    from paddle_lite.config.load import shipped_configs

    texts = {known: path.read_text(encoding="utf-8") for known, path in shipped_configs().items()}
    if name is None:
        for known, text in sorted(texts.items()):
            summary = (ast.get_docstring(ast.parse(text)) or "").partition("\n")[0]
            show("the list", f"{known:<18}{summary}".rstrip())
    elif name in texts:
        show("the config", texts[name], end="")
    else:
        hint = suggest_or_list(name, sorted(texts), "there are")
        raise ConfigError(f"no shipped config is called {name!r}{hint}")
