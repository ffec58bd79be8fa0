"""`python -m bayes_logreg.compare`."""

import sys

from bayes_logreg.cli.main import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
