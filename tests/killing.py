"""Run the command line and SIGKILL it at a chosen moment: python killing.py MOMENT ARGUMENT...

A moment is "before:STEP" or "after:STEP", or "FUNCTION:N" for the Nth call of that function of `os`.
"""

import itertools
import os
import signal
import sys

from throughline.cli import main
from throughline.control.plane import Plane

when, _, what = sys.argv.pop(1).partition(":")


def die_if(condition):
    if condition:
        os.kill(os.getpid(), signal.SIGKILL)


def around(name, step):
    def killing():
        die_if((when, what) == ("before", name))
        step()
        die_if((when, what) == ("after", name))

    return killing


if what.isdecimal():
    function, calls = getattr(os, when), itertools.count(1)
    setattr(os, when, lambda *given, **named: die_if(next(calls) == int(what)) or function(*given, **named))
else:
    carry_out = Plane.carry_out
    Plane.carry_out = lambda plane, operation, steps: carry_out(
        plane, operation, {name: around(name, step) for name, step in steps.items()}
    )
main()
