"""Other spellings, for what a target or an older opset lacks.

A lowering may write nodes that the target lacks too. The engine lowers those in turn, and tries the next rule if
that leads nowhere. So a rule here states an identity, and need not ask what the target has.
"""

import functools

from rewriter import Phase, rule

lowering = functools.partial(rule, group="lowering", phase=Phase.LOWER)
