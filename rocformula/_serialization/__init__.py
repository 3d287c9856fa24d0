"""The file format: strict records, migrations between versions, and atomic writes."""
