"""Builds protobuf message classes from a compact table, so that nothing needs protoc.

A message is a string of fields, each `[number:]name:type[mark][=default]`. The marks are ! for required,
[] for repeated and [packed]. Fields with no number count from 1, which is enough for the text format.
"""

import re
from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = re.compile(r"(?:(\d+):)?(\w+):(\w+)(!|\[\]|\[packed\])?(?:=(\S+))?")
_LABELS = {
    None: "LABEL_OPTIONAL",
    "!": "LABEL_REQUIRED",
    "[]": "LABEL_REPEATED",
    "[packed]": "LABEL_REPEATED",
}


def message_classes(messages: Mapping[str, str], enums: Mapping[str, str] = {}) -> dict[str, Any]:
    """An enum is a string of names."""
    file = descriptor_pb2.FileDescriptorProto(name="table.proto", syntax="proto2")
    for name, values in enums.items():  # each within a message, so that two may have a value of one name
        enum = file.message_type.add(name=name).enum_type.add(name=name)
        for place, value in enumerate(values.split()):
            enum.value.add(name=value, number=place)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for place, text in enumerate(fields.split(), 1):
            match = _FIELD.fullmatch(text)
            assert match, text
            number, field_name, kind, mark, default = match.groups()
            if kind in enums:
                typed = {"type": "TYPE_ENUM", "type_name": f".{kind}.{kind}"}
            elif kind in messages:
                typed = {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
            else:
                typed = {"type": f"TYPE_{kind.upper()}"}
            field = message.field.add(
                name=field_name,
                number=int(number or place),
                label=_LABELS[mark],
                default_value=default,
                **typed,
            )
            if mark == "[packed]":
                field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages}
