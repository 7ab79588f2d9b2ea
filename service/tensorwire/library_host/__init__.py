"""The helper process that makes one program's calls of NumPy and SciPy.

`wire.py` and `names.py` serve both ends. The rest runs only in the helper, whose other end is
`frontend/libraries/`.
"""
