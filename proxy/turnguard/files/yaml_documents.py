"""Parses YAML files, such as vcrpy's cassettes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import yaml

from turnguard.files.errors import BrokenFileError
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json

_DATE = "tag:yaml.org,2002:timestamp"


def yaml_documents(text: str) -> Iterator[tuple[Json, Callable[[Path], int]]]:
    """Yields each document, with a function that returns the line of a path in it."""
    try:
        loader: Any = yaml.CSafeLoader(text)
        loader.yaml_constructors = loader.yaml_constructors | {
            # JSON has no dates, so they stay strings.
            _DATE: yaml.CSafeLoader.construct_yaml_str
        }
        while loader.check_node():
            node = loader.get_node()
            yield loader.construct_document(node), partial(_line, node)
    except yaml.MarkedYAMLError as error:
        line, column = (
            (mark.line + 1, mark.column + 1) if (mark := error.problem_mark) else (None, None)
        )
        raise BrokenFileError(
            f"it is neither JSON nor YAML: {error.problem}", line, column
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        raise BrokenFileError("it is neither JSON nor YAML text") from error


def _line(node: yaml.Node, path: Path) -> int:
    for step in path:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == step), node)
        elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
            node = node.value[step]
    return int(node.start_mark.line) + 1
