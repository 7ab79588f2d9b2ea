"""Rules out most rows of a stored matrix unread, for a search that needs only the best few.

A `Sketch` has a byte for each element, and bounds on what that loses. One pass over it gives an
interval that is sure to hold each row's score. Rows whose intervals lie wholly below those of `k`
others are ruled out. The rest are the candidates, which the caller scores in the ordinary way.
"""
