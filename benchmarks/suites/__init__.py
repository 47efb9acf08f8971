"""One module per suite, with a function `run(bench)`. `USUAL = False` leaves it out by default."""
