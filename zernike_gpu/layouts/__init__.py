"""Finding scans in FreeSurfer and BIDS folders, manifests and loose files."""
