"""Runs a plan whose lengths are unknown, at whatever lengths a call has.

For new lengths, the plan gets its numbers and is shared among threads, just as a plan of fixed shape is. Only its code
differs: that reads the numbers from a table, and so serves other lengths too. Each sum keeps the order that it has in
a program of fixed shape. So a result does not depend on which shapes a function has met before.

| file | holds |
| --- | --- |
| `resizable.py` | the executables for the lengths that have been met |
| `varying.py` | the plan with its numbers filled in, and marked |
| `linker.py` | the search for code that has been compiled already |
| `general_kernels.py` | the code of one kernel |
| `templates.py` | the code of a loop or a branch |
"""
