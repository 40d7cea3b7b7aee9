"""Finds the labels, the features and the rest in a table or in named arrays, whatever file they came from."""
