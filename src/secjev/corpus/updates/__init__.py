"""Federated-update scenes from simulated training on MNIST."""
