"""Entries that the server keeps, in a folder or in an S3 bucket."""
