"""An agent's or a policy's file names the dataclass that its settings must fit."""

import pkgutil
from typing import Any

from mjxbigym.errors import UserError


def import_schema(group: str, path: object, base: Any) -> Any:
    if not isinstance(path, str):
        raise UserError(f"The {group}'s YAML file needs a line such as: schema: my_module.MyConfig")
    try:
        schema = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import the {group}'s schema {path!r}: {error}. Install the package that has it."
        ) from error
    if not (isinstance(schema, type) and issubclass(schema, base)):
        raise UserError(f"{group}.schema must name a subclass of {base.__name__}, but {path!r} does not.")
    return schema
