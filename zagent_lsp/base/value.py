"""The base class of frozen, typed values."""

from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A frozen value. In JSON its keys are camelCase, and a field that holds its default is left out."""
