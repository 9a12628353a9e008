"""Imported before mitmproxy, this lets `serve` load just the two addons that it uses.

All that `mitmproxy.addons` does itself is import every addon, and with them Flask and an LDAP client: a sixth of
our memory and of our start-up. So the package is registered without being run.
"""

import sys
from importlib.util import find_spec, module_from_spec

if (_spec := find_spec("mitmproxy.addons")) is not None:
    sys.modules.setdefault(_spec.name, module_from_spec(_spec))
