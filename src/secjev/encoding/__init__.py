"""States and questions to token rows: the one encoder for training and serving."""
