"""Now in `floorline.tools.publish.figures`."""

from floorline.tools.publish.figures import decode

__all__ = ["decode"]
