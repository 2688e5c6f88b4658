"""Rows and columns: CSV files and DataFrames with a header, and text with fixed columns."""
