"""rewriter's built-in rules, by theme. They use only public names, and are loaded as any plugin is."""

from .idle import *  # noqa: F403
from .shapes import *  # noqa: F403
from .views import *  # noqa: F403
