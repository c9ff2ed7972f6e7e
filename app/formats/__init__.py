"""Files that tilesat reads and writes."""
