"""From instances to sources, and from sources to binaries."""
