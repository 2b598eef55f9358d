"""From labelled spectra to a model, and to an honest figure for it."""
