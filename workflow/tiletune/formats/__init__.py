"""The files that users write, and other tools' files."""
