"""The HTTP service. A request is read, decoded, planned, admitted, run and encoded."""
