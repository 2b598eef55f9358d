"""Cancer/normal maps from a tunable-filter microscope, as the bands arrive."""
