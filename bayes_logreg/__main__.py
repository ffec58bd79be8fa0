"""`python -m bayes_logreg`."""

from bayes_logreg.cli.main import main

if __name__ == "__main__":
    main()
