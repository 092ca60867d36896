"""Does a wider margin cause a lower test error? Widen each of three margins on purpose, and see.

`_arms.py` lists the ways to train, `_losses.py` widens a margin, and `_run.py` trains and measures
one network. `_rules.py` turns the records into verdicts. An *arm* is one way to train,
and a *trial* trains one network in each way. That network is the default `Plan` of `causes`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
