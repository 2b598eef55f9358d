"""The files of a slide scan: position lists in; its plan, journal and mosaic out."""
