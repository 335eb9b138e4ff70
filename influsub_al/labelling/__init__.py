"""The one labelling core: rounds, the audit, review and results. It has no threads and no HTTP.

A source (a notebook, Label Studio, batch files or a simulation) names each row by an integer key. In a
notebook the key is the row's position, and in Label Studio it is the task's id.
"""
