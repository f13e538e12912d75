"""rewriter's built-in rules, by theme. They use only public names, and are loaded as any plugin is."""

from .idle import *  # noqa: F403
from .shapes import *  # noqa: F403
from .views import *  # noqa: F403
from .attention import *  # noqa: F403
from .grouped_heads import *  # noqa: F403
from .nan_guards import *  # noqa: F403
from .rotary import *  # noqa: F403
from .transposes import *  # noqa: F403
