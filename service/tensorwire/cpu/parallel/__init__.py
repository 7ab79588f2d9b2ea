"""Shares native work among threads with no call to Python and, mostly, no sleeping."""
