"""What users write about their data: manifests, tables and annotations."""
