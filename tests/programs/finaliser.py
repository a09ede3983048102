"""A package's exit handler resets the context, and another's finaliser then frees its buffer."""

import closer  # noqa: F401
import unheard_of

kept = unheard_of.Engine()
