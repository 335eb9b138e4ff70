"""The maths: arrays in, arrays out. docs/method.md has the formulas.

A query counts rows in three ways, all of them plain integer arrays:

1. A *position* is a row's place in the caller's pool. Only `query/` sees these, typed `Positions`.
2. A *site* is one of the few thousand rows that a query works on, and is numbered among those: the pool's
   shortlist first, then the labelled rows, then the validation rows. These are typed `Indices`, and `Roles`
   says what each site is for. A shortlisted site's position is `shortlist.positions[site]`.
3. Inside one greedy loop, the rows and columns of its matrices count the sites of one block, with the
   candidates first. `Chosen.of` turns these back into sites.

A row's *contest* is the pair of classes that the model is torn between, and its *gap* is the logit of the
first over the second. A *lean* is a constant added to each class's logit before the contests are drawn up.
"""
