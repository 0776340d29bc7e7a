"""Fitting a trained model to a budget of size or latency, by pruning it and letting it recover."""
