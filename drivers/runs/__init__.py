"""What a station stores: calibrations and fields, as OME-Zarr."""
