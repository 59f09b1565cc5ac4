"""Readers: a data set as its owner has it in, rows of the table out."""
