"""PET uptake ratios."""
