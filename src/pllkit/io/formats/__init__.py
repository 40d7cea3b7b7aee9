"""Turns a file into a table or into named arrays, and a table into a file. Nothing here knows what a label is."""
