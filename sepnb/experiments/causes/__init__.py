"""Does separability predict generalisation, and cause it? Train networks to one loss, and see.

`design.py` lists the networks, `fitting.py` trains one, and `_run.py` measures it with the help
of `measures.py`. `ranks.py` sets the measures against the test errors, and `_rules.py` gives the
verdicts.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
