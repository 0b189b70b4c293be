"""Reading data files as people save them: with titles, comments, units, decimal commas, dates and gaps.

One rule governs the package. Every line that has any content is used, or is named in a notice, or the file is refused.
Where a file could be read in two ways, the reader does not guess: it asks for the option that decides.

Read `columns` first, since it has the functions that the rest of the project calls. A file passes through three stages.

1. `source` opens it, decompresses it and decodes its lines. `binary` reads workbooks, Parquet and .npy files instead.
2. `sheet` makes a table of text from it. For a text file, `text_table` finds the delimiter and the rows with the help
   of `delimited` and `comments`. `header` finds the names of the columns, and `ledger` records the fate of each line.
3. `values` turns the columns in use into numbers or labels, with the spellings that `cells` and `dates` recognise.

`layout` holds the user's options for a file, and `arrays` converts the arrays that a caller gives in place of a file.
"""
