"""An estimate with its names: summaries, predictions, effects and storage."""
