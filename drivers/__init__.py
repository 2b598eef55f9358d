"""The outside world: the rig and users' files. `__init__.pyi` names the public API."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
