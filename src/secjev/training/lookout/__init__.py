"""Training a lookout, in stages with mining between them."""
