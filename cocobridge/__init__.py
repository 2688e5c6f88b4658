"""Score any detection framework's output by one set of rules, and see why other numbers differ.

What `__init__.pyi` lists is public and keeps working. Every module whose name starts with an underscore is internal.
"""

import lazy_loader

# Each name is imported on first use, so that a command pays only for what it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
