"""The types that every layer shares: scans, people, regions and columns."""
