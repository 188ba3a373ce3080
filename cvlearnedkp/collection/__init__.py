"""Features and matches of a whole folder, written for other tools."""
