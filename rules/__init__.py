"""rewriter's built-in rules, by theme. They use only public names, and are loaded as any plugin is."""

from .idle import *  # noqa: F403
from .shapes import *  # noqa: F403
from .views import *  # noqa: F403
from .attention import *  # noqa: F403
from .grouped_heads import *  # noqa: F403
from .nan_guards import *  # noqa: F403
from .rotary import *  # noqa: F403
from .transposes import *  # noqa: F403
from .activations import *  # noqa: F403
from .normalizations import *  # noqa: F403
from .slices import *  # noqa: F403
from .concats import *  # noqa: F403
from .broadcasts import *  # noqa: F403
from .gathers import *  # noqa: F403
from .elementwise import *  # noqa: F403
from .logic import *  # noqa: F403
from .casts import *  # noqa: F403
from .clips import *  # noqa: F403
from .reductions import *  # noqa: F403
from .containers import *  # noqa: F403
from .control import *  # noqa: F403
from .quantization import *  # noqa: F403
from .encoders import *  # noqa: F403
from .shuffles import *  # noqa: F403
