"""Running models on a causal decoder, such as Kev's and SecJev's."""
