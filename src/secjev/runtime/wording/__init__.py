"""What a question means, judged from its words alone. Familiarity needs this and the network to agree."""
