"""From files to one typed table: a reader for each format, then the same steps for all."""
