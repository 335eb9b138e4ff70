"""Labelling in a spreadsheet: a file of rows, and beside it a folder of batches that own the labels."""
