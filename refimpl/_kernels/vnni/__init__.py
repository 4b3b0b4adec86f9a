"""The VNNI build of the linkage kernel lands here; the parent package imports it."""
