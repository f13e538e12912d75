"""An exported pipeline: several models beside tokenizer and configuration files."""

from .listing import Listing, list_folder
from .mirroring import Mirror, mirror
from .sharing import options_by_model

__all__ = ["Listing", "Mirror", "list_folder", "mirror", "options_by_model"]
