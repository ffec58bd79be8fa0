"""Missing predictors: from a table with gaps, or several completed ones, to one `Dataset`."""
