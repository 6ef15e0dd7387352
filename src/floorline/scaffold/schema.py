"""Now in `floorline.project.schema`."""

from floorline.project.schema import config_schema

__all__ = ["config_schema"]
