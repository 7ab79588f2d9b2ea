"""Figures as Markdown tables and a chart, for the terminal and the docs."""
