"""What a plugin's section of the config file is read into."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Settings(BaseModel):
    """The base of a plugin's settings model: snake_case in Python, camelCase in the file, and no unknown key."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True)
