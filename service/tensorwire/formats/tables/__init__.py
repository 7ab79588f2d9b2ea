"""CSV, TSV and columns between spaces. Where a file could mean two things, it is refused."""
