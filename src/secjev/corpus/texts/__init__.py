"""The texts that lookout learns from: whole harmless results, and labelled sentences to put into them."""
