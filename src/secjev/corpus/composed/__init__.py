"""Questions and policies made from their meaning, so that a label follows from that and not from a template."""

COMPOSED = "composed"  # a source, and the folder of the separate corpus that it makes
