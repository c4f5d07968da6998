"""Run pip for the architecture that the first argument names.

pip's --platform chooses wheels, but leaves `platform_machine` in requirements to mean the build machine.
"""

import platform
import runpy
import sys

machine = sys.argv.pop(1)
platform.machine = lambda: machine
runpy.run_module("pip", run_name="__main__")
