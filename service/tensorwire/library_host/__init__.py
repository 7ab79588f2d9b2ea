"""The helper process that makes one program's calls of NumPy and SciPy.

Its other end is `frontend/libraries/`, which shares some of these modules, such as `wire.py`,
`waiting.py` and `names.py`.
"""
